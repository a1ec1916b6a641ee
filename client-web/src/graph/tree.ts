// A root's nodes nested into groups that fold: scopes, bodies, stacks of like siblings, and ranges.
import { lastSegment } from "../format";
import type { Graph } from "./model";

export type ItemKind = "root" | "scope" | "body" | "stack" | "range" | "op" | "input" | "output";

export interface Item {
  readonly kind: ItemKind;
  label: string;
  caption: string;
  /** The node of an "op", else -1. An op with bodies has children too. */
  node: number;
  /** The value of an "input" or "output", else -1. */
  value: number;
  /** The whole path of a "scope". */
  scope: string;
  children: readonly Item[];
  parent: Item | undefined;
  /** It and its descendants are `Tree.items` from `id` up to `end`. */
  id: number;
  end: number;
  /** How many nodes it holds. */
  size: number;
}

export const MAX_CHILDREN = 200;
const RANGE_FAN = 64;
const MIN_STACK = 5;
const NONE: readonly never[] = [];

function makeItem(kind: ItemKind, label: string, children: readonly Item[] = NONE): Item {
  return {
    kind,
    label,
    caption: "",
    node: -1,
    value: -1,
    scope: "",
    children,
    parent: undefined,
    id: 0,
    end: 0,
    size: 0,
  };
}

function edgeLabel(item: Item, end: 0 | -1): string {
  return item.kind === "range" ? edgeLabel(item.children.at(end)!, end) : item.caption || item.label;
}

/** Cuts a long list into runs of execution order, with the same fan-out at every level. */
function splitIntoRanges(children: readonly Item[], limit = MAX_CHILDREN): readonly Item[] {
  if (children.length <= limit) return children;
  const levels = Math.ceil(Math.log(children.length) / Math.log(RANGE_FAN));
  const fan = Math.ceil(children.length ** (1 / levels));
  return Array.from({ length: fan }, (_, i) => {
    const cut = (n: number) => Math.floor((n * children.length) / fan);
    const range = makeItem("range", "", splitIntoRanges(children.slice(cut(i), cut(i + 1)), RANGE_FAN));
    range.label = `${edgeLabel(range, 0)} … ${edgeLabel(range, -1)}`;
    return range;
  });
}

/** A row of many inputs or outputs would make its root too wide to see. */
function stackTerminals(terminals: Item[], noun: string, least: number): Item[] {
  return terminals.length < least
    ? terminals
    : [makeItem("stack", `${terminals.length} ${noun}`, splitIntoRanges(terminals))];
}

export class Tree {
  readonly top: Item;
  /** In preorder. */
  readonly items: Item[] = [];
  /** By node. A constant is drawn as part of its first consumer, and maps to that. */
  readonly itemOfNode: Item[];
  /** By value: the input or op that it comes from. Parameters and constants have none. */
  readonly sourceOf: (Item | undefined)[];
  /** The "output" items of each value that has some. */
  readonly sinksOf = new Map<number, Item[]>();
  private readonly nodesOfBlock: number[][];
  private readonly bodiesOfNode = new Map<number, number[]>();
  /** By node: its longest path from an input. Nodes of equal depth cannot depend on each other. */
  private readonly depth: Int32Array;
  private readonly nodesAtDepth: Int32Array;

  constructor(readonly graph: Graph) {
    const { nodes, values, blocks, producer } = graph;
    this.itemOfNode = new Array<Item>(nodes.length);
    this.sourceOf = new Array<Item | undefined>(values.length);
    this.nodesOfBlock = blocks.map(() => []);
    this.depth = new Int32Array(nodes.length);
    this.nodesAtDepth = new Int32Array(nodes.length);
    blocks.forEach(({ owner }, block) => {
      if (block > 0) this.bodiesOfNode.set(owner, [...(this.bodiesOfNode.get(owner) ?? []), block]);
    });
    const constants: number[] = [];
    const outputs = new Set(blocks.flatMap((block) => block.outputs));
    nodes.forEach(({ op, inputs, outputs: own, block }, node) => {
      const made = own[0] ?? -1;
      const drawnInConsumer = op === "Constant" && made >= 0 && graph.consumers(made).length > 0 && !outputs.has(made);
      (drawnInConsumer ? constants : this.nodesOfBlock[block])?.push(node);
      for (const value of inputs) {
        const maker = value < 0 ? -1 : producer[value]!;
        if (maker >= 0) this.depth[node] = Math.max(this.depth[node]!, this.depth[maker]! + 1);
      }
      this.nodesAtDepth[this.depth[node]!]!++;
    });
    this.top = makeItem("root", graph.root, blocks.length ? this.buildBlock(0) : NONE);
    for (const node of constants) {
      this.itemOfNode[node] = this.itemOfNode[graph.consumers(nodes[node]!.outputs[0]!)[0]!]!;
      this.itemOfNode[node].size++;
    }
    this.number(this.top);
  }

  /** The values that an item itself takes; -1 stands for an optional input that is left out. */
  reads({ kind, node, value }: Item): readonly number[] {
    return kind === "output" ? [value] : (this.graph.nodes[node]?.inputs ?? NONE);
  }

  writes({ kind, node, value }: Item): readonly number[] {
    return kind === "input" ? [value] : (this.graph.nodes[node]?.outputs ?? NONE);
  }

  readersOf(value: number): Item[] {
    const consumers = Array.from(this.graph.consumers(value), (node) => this.itemOfNode[node]!);
    return [...consumers, ...(this.sinksOf.get(value) ?? NONE)];
  }

  /** Names a group in the address: a scope by its path, any other by its number. */
  groupName(group: Item): string {
    return group.kind === "scope" && this.findGroup(group.scope) === group ? group.scope : `@${group.id}`;
  }

  findGroup(name: string): Item | undefined {
    return /^@\d+$/.test(name) ? this.items[Number(name.slice(1))] : this.items.find(({ scope }) => scope === name);
  }

  private buildBlock(block: number): readonly Item[] {
    const { values, blocks, nodes, producer } = this.graph;
    const { inputs, outputs } = blocks[block]!;
    const sources = inputs
      .filter((value) => values[value] && values[value].kind !== "parameter" && producer[value]! < 0)
      .map((value) => (this.sourceOf[value] ??= this.buildTerminal("input", value)));

    const children = stackTerminals(sources, "inputs", MIN_STACK);

    const scopes = new Map<string, Item[]>([["", children]]);
    const membersOf = (scope: string): Item[] => {
      let members = scopes.get(scope);
      if (!members) {
        scopes.set(scope, (members = []));
        const cut = scope.lastIndexOf("/");
        membersOf(scope.slice(0, Math.max(cut, 0))).push({
          ...makeItem("scope", scope.slice(cut + 1), members),
          scope,
        });
      }
      return members;
    };
    for (const node of this.nodesOfBlock[block]!) membersOf(nodes[node]!.scope).push(this.buildOp(node));

    const updates = new Map<number, string>();
    if (block === 0)
      for (const { updated, update, name } of values) if (updated && update >= 0) updates.set(update, name);
    const [results, assignments]: [Item[], Item[]] = [[], []];
    for (const value of new Set([...outputs, ...updates.keys()])) {
      if (value < 0) continue;
      const sink = this.buildTerminal("output", value);
      if (updates.has(value)) sink.label = `${updates.get(value)} ←`;
      this.sinksOf.set(value, [...(this.sinksOf.get(value) ?? NONE), sink]);
      (updates.has(value) ? assignments : results).push(sink);
    }
    children.push(...stackTerminals(results, "outputs", MIN_STACK), ...stackTerminals(assignments, "updates", 2));
    return this.arrange(children);
  }

  private buildTerminal(kind: "input" | "output", value: number): Item {
    return { ...makeItem(kind, lastSegment(this.graph.values[value]!.name)), value };
  }

  private buildOp(node: number): Item {
    const { name, op, scope, outputs } = this.graph.nodes[node]!;
    const short = lastSegment(name);
    // The parts of a backward function have its op, which their scope already says.
    const said = short.startsWith(op) || (op.includes("Backward") && lastSegment(scope).startsWith(op));
    const item = (this.itemOfNode[node] = makeItem("op", said ? short : op));
    item.node = node;
    item.size = 1;
    if (item.label !== short) item.caption = short;
    for (const value of outputs) if (value >= 0) this.sourceOf[value] = item;
    const bodies = this.bodiesOfNode
      .get(node)
      ?.map((block) => makeItem("body", this.graph.blocks[block]!.label, this.buildBlock(block)));
    if (bodies) item.children = bodies.length === 1 ? bodies[0]!.children : bodies;
    return item;
  }

  private arrange(children: readonly Item[]): readonly Item[] {
    return splitIntoRanges(this.stack(children.map((child) => (child.kind === "scope" ? this.tidy(child) : child))));
  }

  /** A scope of one member is no use as a group: the member takes its name and its place. */
  private tidy(scope: Item): Item {
    scope.children = this.arrange(scope.children);
    const only = scope.children[0]!;
    if (scope.children.length > 1) return scope;
    if (only.kind === "stack") return { ...scope, children: only.children };
    if (only.kind === "scope") only.label = `${scope.label}/${only.label}`;
    else only.caption = only.caption ? `${scope.label}/${only.caption}` : scope.label;
    return only;
  }

  /** Folds siblings that do the same thing side by side. */
  private stack(children: readonly Item[]): readonly Item[] {
    if (children.length <= MIN_STACK) return children;
    const alike = new Map<number, Item[]>();
    for (const child of children) {
      if (child.kind !== "op" || this.nodesAtDepth[this.depth[child.node]!]! < MIN_STACK) continue;
      const peers = alike.get(this.depth[child.node]!);
      if (peers) peers.push(child);
      else alike.set(this.depth[child.node]!, [child]);
    }
    const replacement = new Map<Item, Item | null>();
    const opOf = (item: Item) => this.graph.nodes[item.node]!.op;
    for (const peers of alike.values()) {
      if (peers.length < MIN_STACK) continue;
      for (const op of new Set(peers.map(opOf))) {
        const members = peers.filter((peer) => opOf(peer) === op);
        if (members.length < MIN_STACK) continue;
        for (const member of members) replacement.set(member, null);
        replacement.set(members[0]!, makeItem("stack", `${op} ×${members.length}`, splitIntoRanges(members)));
      }
    }
    if (replacement.size === 0) return children;
    return children.filter((child) => replacement.get(child) !== null).map((child) => replacement.get(child) ?? child);
  }

  private number(item: Item): void {
    item.id = this.items.push(item) - 1;
    for (const child of item.children) {
      child.parent = item;
      this.number(child);
      item.size += child.size;
    }
    item.end = this.items.length;
  }
}

export function contains(group: Item, item: Item): boolean {
  return item.id >= group.id && item.id < group.end;
}

/** Innermost first. */
export function ancestors(item: Item): Item[] {
  const found: Item[] = [];
  for (let group = item.parent; group; group = group.parent) found.push(group);
  return found;
}
