// Roots side by side, under the parameters that they share.
import { formatCount } from "../format";
import { boundsOf } from "./geometry";
import { CHIP_HEIGHT, HEADER_HEIGHT, flatten, textWidth } from "./scene";
import type { Placer, Scene, Shape, Wire } from "./scene";
import type { Item, Tree } from "./tree";

/** Parameters that the same roots read and the same roots update. */
export interface Sharing {
  readonly names: string[];
  readonly users: readonly { tree: Tree; updates: boolean }[];
}

const ROOT_GAP = 28;
const SHARING_GAP = 56;
const MAX_ROWS = 6;

export function findSharings(trees: readonly Tree[]): Sharing[] {
  const usersByName = new Map<string, Sharing["users"]>();
  for (const tree of trees) {
    for (const { name, shared, updated, update } of tree.graph.values) {
      if (shared) usersByName.set(name, [...(usersByName.get(name) ?? []), { tree, updates: updated && update >= 0 }]);
    }
  }
  const sharings = new Map<string, Sharing>();
  for (const [name, users] of usersByName) {
    if (users.length < 2) continue;
    const key = users.map(({ tree, updates }) => `${trees.indexOf(tree)}${updates}`).join();
    if (!sharings.has(key)) sharings.set(key, { names: [], users });
    sharings.get(key)!.names.push(name);
  }
  return [...sharings.values()];
}

export async function buildScene(placer: Placer, trees: readonly Tree[], open: ReadonlySet<Item>): Promise<Scene> {
  const roots = await Promise.all(trees.map((tree) => placer.place(tree, tree.top, open)));
  const sharings = findSharings(trees);
  const heightOf = ({ names }: Sharing) => HEADER_HEIGHT + Math.min(names.length, MAX_ROWS) * CHIP_HEIGHT + 4;
  const bandHeight = Math.max(0, ...sharings.map(heightOf));
  const top = sharings.length ? bandHeight + SHARING_GAP : 0;

  const shapes: Shape[] = [];
  const wires: Wire[] = [];
  const middles = new Map<Tree, number>();
  let right = -ROOT_GAP;
  roots.forEach((placed, i) => {
    flatten(trees[i]!, placed, { x: right + ROOT_GAP, y: top }, shapes, wires);
    right += ROOT_GAP + placed.width;
    middles.set(trees[i]!, right - placed.width / 2);
  });

  // Each box sits over the root that updates its parameters, or as near to that as its neighbours allow.
  const ownerOf = ({ users }: Sharing) => (users.find(({ updates }) => updates) ?? users[0]!).tree;
  let free = 0;
  for (const sharing of sharings.sort((a, b) => middles.get(ownerOf(a))! - middles.get(ownerOf(b))!)) {
    const tree = ownerOf(sharing);
    const { names, users } = sharing;
    const listed = names.slice(0, names.length > MAX_ROWS ? MAX_ROWS - 1 : MAX_ROWS);
    const width = Math.max(160, ...listed.map((name) => textWidth(name, 5.8, 96)));
    const height = heightOf(sharing);
    const [x, y] = [Math.max(free, middles.get(tree)! - width / 2), bandHeight - height];
    free = x + width + ROOT_GAP;
    shapes.push({ kind: "shared", tree, label: "shared parameters", value: -1, x, y, width, height });
    const rows = listed.map((label) => ({ label, value: tree.graph.findValue(label) }));
    if (listed.length < names.length)
      rows.push({ label: `${formatCount(names.length - listed.length)} more`, value: -1 });
    rows.forEach((row, i) => {
      const box = { x: x + 6, y: y + HEADER_HEIGHT - 2 + i * CHIP_HEIGHT, width: width - 12, height: CHIP_HEIGHT };
      shapes.push({ kind: "chip", tree, ...row, ...box });
    });
    users.forEach((user, i) => {
      const here = { x: x + (width * (i + 1)) / (users.length + 1), y: bandHeight };
      const middle = middles.get(user.tree)!;
      const there = { x: middle + Math.max(-40, Math.min(40, here.x - middle)), y: top };
      const points = user.updates ? [there, here] : [here, there];
      const label = user.updates ? { x: (here.x + there.x) / 2, y: top - SHARING_GAP / 2 } : undefined;
      const sharing = user.updates ? "updates" : "reads";
      wires.push({ tree, points, label, sharing, values: new Set(), bounds: boundsOf(points) });
    });
  }
  const height = top + Math.max(0, ...roots.map((placed) => placed.height));
  return { shapes, wires, width: Math.max(right, free - ROOT_GAP, 0), height };
}
