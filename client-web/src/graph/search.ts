// Finds nodes, scopes, tensors and source lines. Every word of a query must match.
import { formatSource } from "../format";
import type { SourceLine } from "../protocol";
import type { GraphNode } from "./model";
import type { Item, Tree } from "./tree";

export const FILTERS = ["nodes", "input", "activation", "parameter", "gradient", "shared", "source"] as const;
export type Filter = (typeof FILTERS)[number];

export type Found = { readonly tree: Tree } & (
  | { readonly kind: "item"; readonly item: Item }
  | { readonly kind: "node"; readonly node: number }
  | { readonly kind: "value"; readonly value: number }
  | { readonly kind: "source"; readonly line: SourceLine }
);

function lineMatches(line: SourceLine, word: string): boolean {
  const place = formatSource(line).toLowerCase();
  // "net.py:12" means that line, and not line 120.
  if (/:\d+$/.test(word)) return place.endsWith(word);
  return place.includes(word) || line.text.toLowerCase().includes(word) || line.function.toLowerCase().includes(word);
}

const namedBy = ({ name, op, scope }: GraphNode, word: string) =>
  name.toLowerCase().includes(word) || op.toLowerCase().includes(word) || scope.toLowerCase().includes(word);

export function search(trees: readonly Tree[], query: string, filter: Filter): Found[] {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const whole = words.join(" ");
  const named = (name: string) => words.every((word) => name.toLowerCase().includes(word));
  // Exact names, then scopes and exact operators, then other names, then source lines and tensors.
  const tiers: [Found[], Found[], Found[], Found[]] = [[], [], [], []];
  const lines = new Set<string>();

  for (const tree of trees) {
    const { nodes, values, producer } = tree.graph;
    if (filter === "source") {
      for (const line of nodes.flatMap(({ source }) => source)) {
        if (lines.has(formatSource(line)) || !words.every((word) => lineMatches(line, word))) continue;
        lines.add(formatSource(line));
        tiers[0].push({ tree, kind: "source", line });
      }
      continue;
    }
    if (filter === "nodes") {
      for (const item of tree.items) {
        if (item.kind !== "scope" || !named(item.scope)) continue;
        tiers[item.scope.toLowerCase() === whole ? 0 : 1].push({ tree, kind: "item", item });
      }
      nodes.forEach((entry, node) => {
        if (words.every((word) => namedBy(entry, word))) {
          const tier = entry.name.toLowerCase() === whole ? 0 : entry.op.toLowerCase() === whole ? 1 : 2;
          tiers[tier].push({ tree, kind: "node", node });
        } else if (
          words.every((word) => namedBy(entry, word) || entry.source.some((line) => lineMatches(line, word)))
        ) {
          tiers[3].push({ tree, kind: "node", node });
        }
      });
    }
    values.forEach(({ name, kind, shared }, value) => {
      const maker = nodes[producer[value]!];
      const wanted =
        filter === "nodes"
          ? !maker || !words.every((word) => namedBy(maker, word))
          : kind === filter || (filter === "shared" && shared);
      if (wanted && named(name)) tiers[name.toLowerCase() === whole ? 0 : 3].push({ tree, kind: "value", value });
    });
  }
  return tiers.flat();
}
