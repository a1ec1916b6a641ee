// A cause's path, found in the graphs so that it can be drawn.
import type { Cause } from "../protocol";
import type { Wire } from "./scene";
import { contains } from "./tree";
import type { Item, Tree } from "./tree";

/** The bad element was in `value`, which `maker` made and `taker` took. */
export interface Leg {
  readonly tree: Tree;
  readonly value: number;
  readonly maker: Item | undefined;
  readonly taker: Item | undefined;
}

export function findLegs({ path }: Cause, treeOf: (root: string | undefined) => Tree | undefined): Leg[] {
  const legs: Leg[] = [];
  for (const { position, element } of path) {
    const tree = treeOf(position?.root);
    if (!tree) continue;
    const value = tree.graph.findValue(element?.tensor);
    const later = legs.at(-1);
    legs.push({ tree, value, maker: tree.sourceOf[value], taker: later?.tree === tree ? later.maker : undefined });
  }
  return legs;
}

/** Of all the wires that a value fans out along, only those that lead to its taker are on the path. */
export function carries({ tree, values, group, to }: Wire, { taker, ...leg }: Leg): boolean {
  if (tree !== leg.tree || !taker || !group || !values.has(leg.value)) return false;
  return to ? contains(to, taker) : !contains(group, taker);
}
