// What is selected, resolved from the address.
import { batch, computed, effect, signal } from "@preact/signals";
import { ancestors } from "../graph/tree";
import type { Item, Tree } from "../graph/tree";
import type { Hit, Position, Target } from "../protocol";
import { inBackground } from "./actions";
import { PRESENT, withSelection } from "./address";
import type { Selection } from "./address";
import { setOpen, treeOf } from "./graphs";
import { hitsOf, tensorToShow } from "./hits";
import { momentFor } from "./moment";
import { address, changeAddress, jobCauses, link, ranks, server, target, targetId } from "./session";

export interface Selected {
  readonly tree: Tree;
  /** Where it is drawn. */
  readonly item: Item | undefined;
  /** Each is -1 when none is selected. */
  readonly node: number;
  readonly value: number;
}

const selection = computed(() => {
  const { root, node, group, tensor } = address.value;
  return JSON.stringify({ root, node, group, tensor });
});

export const selected = computed((): Selected | undefined => {
  const names = JSON.parse(selection.value) as Selection;
  const tree = treeOf(names.root);
  if (!tree) return undefined;
  const node = tree.graph.findNode(names.node);
  const value = tree.graph.findValue(names.tensor);
  const group = names.group ? tree.findGroup(names.group) : undefined;
  const item =
    group ?? tree.itemOfNode[node] ?? tree.sourceOf[value] ?? (value < 0 ? undefined : tree.readersOf(value)[0]);
  return item || value >= 0 ? { tree, item, node, value } : undefined;
});

export const selectedHit = signal<Hit | undefined>(undefined);
/** Set while the graph has yet to open and scroll to the selection. */
export const revealing = signal(false);

export function select(names: Selection, reveal = false): void {
  batch(() => {
    address.value = withSelection(address.peek(), names);
    revealing.value = reveal;
  });
}

export function selectNode({ graph }: Tree, node: number, reveal = false): void {
  const { name, outputs } = graph.nodes[node]!;
  select({ root: graph.root, node: name, tensor: graph.values[outputs[0]!]?.name }, reveal);
}

export function selectValue({ graph }: Tree, value: number, reveal = false): void {
  select(
    { root: graph.root, node: graph.nodes[graph.producer[value]!]?.name, tensor: graph.values[value]!.name },
    reveal,
  );
}

export function selectItem(tree: Tree, item: Item, reveal = false): void {
  const { root, values } = tree.graph;
  if (item.node >= 0) selectNode(tree, item.node, reveal);
  else select({ root, group: tree.groupName(item), tensor: values[item.value]?.name }, reveal);
}

/** The page then shows the moment of the hit, if the target still has that. */
export function selectHit(hit: Hit, tensor = tensorToShow(hit)): void {
  const { root, node } = hit.position ?? {};
  const member = ranks.peek().find(({ id }) => id === hit.target)?.member;
  batch(() => {
    if (member) changeAddress({ rank: String(member.rank) });
    select({ root, node, tensor, hit: String(hit.id), ...(hit.position && momentFor(hit.position)) }, true);
  });
}

export function selectRank({ id, member }: Target): void {
  if (id === targetId.peek()) return;
  batch(() => {
    changeAddress({ rank: String(member?.rank), hit: undefined, ...PRESENT });
    revealing.value = true;
  });
}

export function selectNamedNode(root: string, name: string): void {
  const tree = treeOf(root);
  const node = tree?.graph.findNode(name) ?? -1;
  if (tree && node >= 0) selectNode(tree, node, true);
}

/** Selects a tensor as it was at `position`. */
export function selectComputed(position: Position, tensor: string | undefined, index: readonly bigint[] = []): void {
  select({ root: position.root, node: position.node, tensor, at: index.join(), ...momentFor(position) }, true);
}

export async function findHit(id: bigint): Promise<Hit | undefined> {
  const known = jobCauses.peek().flatMap(hitsOf);
  const local = known.find((hit) => hit.id === id);
  if (local) return local;
  const { hits } = await server.call("listHits", { target: targetId.peek(), afterId: id - 1n, limit: 1 });
  return hits.find((hit) => hit.id === id);
}

/** Selects the node where the target is, with the tensor that it has just made or is about to take. */
export function selectPosition(): void {
  const { stop, position: latest } = target.peek() ?? {};
  const position = stop?.position ?? latest;
  const graph = treeOf(position?.root)?.graph;
  const node = graph?.nodes[graph.findNode(position?.node)];
  if (!graph || !node) return changeAddress(PRESENT);
  const value = stop?.after ? node.outputs[0] : node.inputs[0];
  select({ root: graph.root, node: node.name, tensor: graph.values[value!]?.name, ...PRESENT }, true);
}

export function startSelection(): void {
  const hitId = computed(() => address.value.hit ?? "");
  effect(() => {
    let wanted = true;
    const id = hitId.value;
    if (String(selectedHit.peek()?.id) !== id) selectedHit.value = undefined;
    if (/^[1-9]\d{0,17}$/.test(id) && targetId.value && link.value === "open") {
      inBackground(findHit(BigInt(id)).then((hit) => wanted && (selectedHit.value = hit)));
    }
    return () => (wanted = false);
  });

  revealing.value = !!address.peek().root;
  addEventListener("hashchange", () => (revealing.value = true));
  effect(() => {
    const item = revealing.value ? selected.value?.item : undefined;
    if (item) setOpen(ancestors(item), true);
  });
}
