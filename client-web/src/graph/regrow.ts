// Finds, in a graph that has been sent again, what stood in the one before. Numbers may change; names do not.
import { ancestors } from "./tree";
import type { Item, Tree } from "./tree";

export function counterpart(item: Item, old: Tree, grown: Tree): Item | undefined {
  if (old === grown) return item;
  if (item.node >= 0) return grown.itemOfNode[grown.graph.findNode(old.graph.nodes[item.node]!.name)];
  if (item.value >= 0) {
    const value = grown.graph.findValue(old.graph.values[item.value]!.name);
    return item.kind === "input" ? grown.sourceOf[value] : grown.sinksOf.get(value)?.[0];
  }
  if (!item.parent) return grown.top;
  // A group is known by its first member.
  const member = item.children[0] && counterpart(item.children[0], old, grown);
  return member && ancestors(member).find(({ kind, scope }) => kind === item.kind && scope === item.scope);
}

/** The groups of `grown` to open so that what was open in `old` still shows. */
export function keepOpen(open: ReadonlySet<Item>, old: Tree, grown: Tree): Item[] {
  const own = [...open].filter((group) => old.items[group.id] === group);
  if (old === grown) return own;
  return own.flatMap((group) => {
    const same = counterpart(group, old, grown);
    const showed = ancestors(group).every((outer) => !outer.parent || open.has(outer));
    return same ? [same, ...(showed ? ancestors(same).slice(0, -1) : [])] : [];
  });
}
