// How the children of one group are wired to each other and to the world outside it.
import { contains } from "./tree";
import type { Item, Tree } from "./tree";

/** Where values cross the group's border. */
export interface Port {
  readonly entering: boolean;
  readonly values: readonly number[];
}

/** Its ends number the group's children and then its ports. */
export interface Link {
  readonly from: number;
  readonly to: number;
  readonly values: Set<number>;
}

export interface Wiring {
  readonly ports: readonly Port[];
  readonly links: readonly Link[];
}

/** More values than this share one port. */
const MAX_PORTS = 5;

export function wire(tree: Tree, group: Item): Wiring {
  const { children } = group;
  const childOf = new Int32Array(group.end - group.id);
  children.forEach(({ id, end }, child) => childOf.fill(child, id - group.id, end - group.id));

  const links = new Map<number, Link>();
  const connect = (from: number, to: number, value: number) => {
    const key = from * (children.length + 2 * MAX_PORTS) + to;
    if (!links.has(key)) links.set(key, { from, to, values: new Set() });
    links.get(key)!.values.add(value);
  };
  const entering: [value: number, child: number][] = [];
  const leaving: [value: number, child: number][] = [];
  const inside = (item: Item) => item !== group && contains(group, item);
  // The backward pass takes nearly every activation. Led through each group on the way, those would hide the model.
  const phaseOf = ({ node }: Item) => tree.graph.nodes[node]?.phase;
  const isSaved = (source: Item, reader: Item) => phaseOf(source) === "forward" && phaseOf(reader) === "backward";

  for (let id = group.id + 1; id < group.end; id++) {
    const item = tree.items[id]!;
    const child = childOf[id - group.id]!;
    for (const value of tree.reads(item)) {
      const source = tree.sourceOf[value];
      if (!source || (!inside(source) && item.parent !== group && isSaved(source, item))) continue;
      if (!inside(source)) entering.push([value, child]);
      else if (childOf[source.id - group.id] !== child) connect(childOf[source.id - group.id]!, child, value);
    }
    if (!group.parent) continue;
    for (const value of tree.writes(item)) {
      const stays = (reader: Item) => inside(reader) || isSaved(item, reader);
      if (value >= 0 && !tree.readersOf(value).every(stays)) leaving.push([value, child]);
    }
  }

  const ports: Port[] = [];
  for (const crossings of [entering, leaving]) {
    const values = [...new Set(crossings.map(([value]) => value))];
    const first = children.length + ports.length;
    const merged = values.length > MAX_PORTS;
    for (const own of merged ? [values] : values.map((value) => [value])) {
      ports.push({ entering: crossings === entering, values: own });
    }
    for (const [value, child] of crossings) {
      const port = first + (merged ? 0 : values.indexOf(value));
      if (crossings === entering) connect(port, child, value);
      else connect(child, port, value);
    }
  }
  return { ports, links: [...links.values()] };
}
