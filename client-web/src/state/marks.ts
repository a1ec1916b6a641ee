// What is drawn over the scene: colours, hits, breakpoints and the target's position.
import { computed } from "@preact/signals";
import type { Marks } from "../graph/paint";
import type { Shape } from "../graph/scene";
import { parseMetric, rollUp, scaleFor } from "../graph/survey";
import { carries, findLegs } from "../graph/trail";
import { ancestors } from "../graph/tree";
import type { Item } from "../graph/tree";
import { globToRegExp } from "../watch/glob";
import { finding } from "./findings";
import { scene, shownTrees, surveys, treeOf } from "./graphs";
import { selected } from "./selection";
import { address, breakpoints, causes, target } from "./session";

export const metric = computed(() => parseMetric(address.value.color));

const levels = computed(
  () => new Map(shownTrees.value.map((tree) => [tree, rollUp(tree, surveys.value.get(tree), metric.value)])),
);

export function levelOf({ tree, item }: Shape): number {
  return (item && levels.value.get(tree)?.[item.id]) ?? NaN;
}

export const scale = computed(() =>
  scaleFor(metric.value, scene.value?.shapes.filter(({ kind }) => kind === "card").map(levelOf) ?? []),
);

const shapesByItem = computed(() => new Map(scene.value?.shapes.map((shape) => [shape.item, shape])));

/** The item's own shape, or that of the folded group that hides it. */
export function shapeOf(item: Item | undefined): Shape | undefined {
  const shown = item && [item, ...ancestors(item)].find((candidate) => shapesByItem.value.has(candidate));
  return shown && shapesByItem.value.get(shown);
}

function shapeAt(position: { root: string; node: string } | undefined): Shape | undefined {
  const tree = treeOf(position?.root);
  return shapeOf(tree?.itemOfNode[tree.graph.findNode(position?.node)]);
}

const stop = computed(() => target.value?.stop);
const hits = computed(() => new Set(causes.value.map(({ first }) => shapeAt(first.position))));

const broken = computed(() => {
  const shapes = new Set<Shape | undefined>();
  for (const { text, root } of breakpoints.value.filter(({ disabled }) => !disabled)) {
    const pattern = globToRegExp(text);
    for (const tree of shownTrees.value.filter(({ graph }) => !root || root === graph.root)) {
      tree.graph.nodes.forEach(({ name, scope }, node) => {
        if (pattern.test(name) || (scope && (pattern.test(scope) || pattern.test(`${scope}/`))))
          shapes.add(shapeOf(tree.itemOfNode[node]));
      });
    }
  }
  return shapes;
});

const trail = computed((): Marks["trail"] => {
  const legs = finding.value?.kind === "cause" ? findLegs(finding.value.cause, treeOf) : [];
  if (legs.length === 0) return new Set();
  const wires = scene.value?.wires.filter((wire) => legs.some((leg) => carries(wire, leg))) ?? [];
  return new Set([...wires, ...legs.flatMap(({ maker }) => shapeOf(maker) ?? [])]);
});

export const marks = computed((): Marks => {
  void levels.value;
  return {
    metric: metric.value,
    scale: scale.value,
    surveys: surveys.value,
    levelOf,
    selected: shapeOf(selected.value?.item),
    selectedValue: selected.value,
    here: shapeAt(stop.value?.position),
    hits: hits.value,
    breakpoints: broken.value,
    trail: trail.value,
  };
});
