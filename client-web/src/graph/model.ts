// One root's graph with the indexes that the views need.
import type { Attribute, Block, SourceLine } from "../protocol";

export interface GraphNode {
  readonly name: string;
  readonly op: string;
  readonly scope: string;
  readonly phase: string;
  readonly inputs: readonly number[];
  readonly outputs: readonly number[];
  readonly block: number;
  readonly attributes: readonly Attribute[];
  readonly source: readonly SourceLine[];
}

export interface GraphValue {
  readonly name: string;
  readonly kind: string;
  readonly dtype: string;
  readonly hasShape: boolean;
  readonly shape: readonly number[];
  readonly dimNames: readonly string[];
  readonly shared: boolean;
  readonly updated: boolean;
  readonly update: number;
}

export interface GraphLists {
  readonly nodes: readonly GraphNode[];
  readonly values: readonly GraphValue[];
  readonly blocks: readonly Pick<Block, "owner" | "label" | "inputs" | "outputs">[];
}

function indexByName(entries: readonly { name: string }[]): Map<string, number> {
  const index = new Map<string, number>();
  entries.forEach(({ name }, i) => index.set(name, i));
  return index;
}

export class Graph implements GraphLists {
  readonly nodes;
  readonly values;
  readonly blocks;
  /** By value: the node that makes it, or -1. */
  readonly producer: Int32Array;
  /** The consumers of value v are `uses` from `firstUse[v]` to `firstUse[v + 1]`. */
  private readonly firstUse: Int32Array;
  private readonly uses: Int32Array;
  private nodeIndex?: Map<string, number>;
  private valueIndex?: Map<string, number>;

  constructor(
    readonly root: string,
    parts: readonly GraphLists[],
  ) {
    this.nodes = ([] as GraphNode[]).concat(...parts.map((part) => part.nodes));
    this.values = ([] as GraphValue[]).concat(...parts.map((part) => part.values));
    this.blocks = parts.flatMap((part) => part.blocks);
    this.producer = new Int32Array(this.values.length).fill(-1);
    const ends = (this.firstUse = new Int32Array(this.values.length + 1));
    this.nodes.forEach(({ inputs, outputs }, node) => {
      for (const value of outputs) if (value >= 0) this.producer[value] = node;
      for (const value of inputs) if (value >= 0) ends[value]!++;
    });
    for (let value = 1; value < ends.length; value++) ends[value]! += ends[value - 1]!;
    this.uses = new Int32Array(ends.at(-1)!);
    for (let node = this.nodes.length - 1; node >= 0; node--) {
      for (const value of this.nodes[node]!.inputs) if (value >= 0) this.uses[--ends[value]!] = node;
    }
  }

  /** In execution order; a node appears once for each input that it takes the value as. */
  consumers(value: number): Int32Array {
    return this.uses.subarray(this.firstUse[value], this.firstUse[value + 1]);
  }

  findNode(name: string | undefined): number {
    return name ? ((this.nodeIndex ??= indexByName(this.nodes)).get(name) ?? -1) : -1;
  }

  findValue(name: string | undefined): number {
    return name ? ((this.valueIndex ??= indexByName(this.values)).get(name) ?? -1) : -1;
  }

  /** As the model declares it, with the first word of the name of each axis that varies. */
  declaredShape(value: number): string[] | undefined {
    const { hasShape, shape, dimNames } = this.values[value]!;
    return hasShape
      ? shape.map((size, axis) => (size >= 0 ? String(size) : dimNames[axis]?.replace(/(?<=\w{3})_.*/, "") || "?"))
      : undefined;
  }
}
