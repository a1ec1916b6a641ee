// Which health records the page shows, and where a click in one leads.
import { batch, computed } from "@preact/signals";
import { search } from "../graph/search";
import { CURVES, MAPS, Sheet } from "../health/sheet";
import type { Span } from "../health/sheet";
import type { HealthTile, Hit, Target } from "../protocol";
import { roots, treeOf, trees } from "./graphs";
import { showStep } from "./moment";
import { jobId, ranksOf } from "./ranks";
import { selectItem, selectNode, selectValue, selectedHit } from "./selection";
import { address, can, changeAddress, ranks, server, stopped, target, targets } from "./session";

export const MOST_RANKS = 8;

export const hasHealth = computed(() => !!target.value?.healthRevision);

export const isSpike = (hit: Hit | undefined) => /^spike\b/.test(hit?.watch ?? "");

/** A job that trains opens on it. It makes way for a stop, or for whatever is selected, unless that is a spike. */
export const showsHealth = computed(() => {
  const { health, root } = address.value;
  const isApt = isSpike(selectedHit.value) || (!!target.value?.trains && !root && !stopped.value);
  return hasHealth.value && (!roots.value.length || (health ? health === "on" : isApt));
});

/** One rank of each other job that has a record: the shown one's, if it has that. */
export const otherRuns = computed(() => {
  const shown = target.value;
  return targets.value.filter((each) => {
    if (!shown || !each.healthRevision || jobId(each) === jobId(shown)) return false;
    const all = ranksOf(targets.value, each);
    return each === (all.find(({ member }) => member?.rank === shown.member?.rank) ?? all[0]);
  });
});

/** The shown target, and those that are laid over it. */
export const comparedRuns = computed((): Target[] => {
  const { against } = address.value;
  const all = against === "ranks" ? ranks.value : targets.value.filter(({ id }) => id === against);
  const others = all.filter((each) => each !== target.value);
  return target.value ? [target.value, ...others.slice(0, MOST_RANKS - 1)] : [];
});

export const zoomedSpan = computed((): Span | undefined => {
  const [, first, last] = /^(\d{1,12})-(\d{1,12})$/.exec(address.value.steps ?? "")?.map(Number) ?? [];
  return first! <= last! ? [first!, last! + 1] : undefined;
});

export function zoomTo(span: Span | undefined): void {
  changeAddress({ health: "on", steps: span && `${span[0]}-${span[1] - 1}` });
}

export interface HealthView {
  readonly kinds: readonly string[];
  readonly whole: Span;
  /** One for each run; or none, if the shown one has no such kind. */
  readonly curves: readonly Sheet[];
  /** Of the shown run, and of the one other that it is compared with. */
  readonly maps: readonly Sheet[];
}

/** The parameters that have never had a gradient; or none if that is most, as in fine-tuning. */
async function frozenBeside({ target, names, extents }: HealthTile, abort: AbortSignal): Promise<string[]> {
  if (!extents.some(({ kind, series }) => kind === "weight_norm" && series > names.length)) return [];
  const all = await server.call("getHealth", { target, kind: "weight_norm", maxColumns: 1 }, abort);
  const trained = new Set(names);
  const frozen = all.names.filter((name) => !trained.has(name));
  return frozen.length > names.length ? [] : frozen;
}

export async function fetchHealth(maxColumns: number, abort: AbortSignal): Promise<HealthView> {
  const [runs, { curve, map, against }] = [comparedRuns.peek(), address.peek()];
  const lists = await Promise.all(runs.map(({ id }) => server.call("getHealth", { target: id }, abort)));
  const extents = lists.flatMap((list) => list.extents);
  const kinds = lists[0]!.extents.map(({ kind }) => kind);
  const end = Math.max(0, ...extents.map(({ lastStep }) => Number(lastStep))) + 1;
  const whole: Span = [Math.min(end - 1, ...extents.map(({ firstStep }) => Number(firstStep))), end];
  const [first, last] = zoomedSpan.peek() ?? whole;
  const range = { firstStep: BigInt(first), steps: BigInt(last - first), maxColumns };
  const read = (wanted: (string | undefined)[], from: readonly Target[]) => {
    const kind = wanted.find((each) => each && kinds.includes(each));
    const tile = async ({ id }: Target) => {
      const own = await server.call("getHealth", { target: id, kind, ...range }, abort);
      return new Sheet(kind!, own, kind === "gradient_norm" ? await frozenBeside(own, abort) : []);
    };
    return Promise.all(kind ? from.map(tile) : []);
  };
  const [curves, maps] = await Promise.all([
    read([curve, ...CURVES], runs),
    read([map, ...MAPS], against === "ranks" ? runs.slice(0, 1) : runs),
  ]);
  return { kinds, whole, curves, maps };
}

/** A series is named after a parameter or a scope, with ROOT: before it where there are several. */
function selectSeries(kind: string, series: string): void {
  const own = treeOf(series.split(":")[0]);
  const name = own && series.includes(":") ? series.slice(series.indexOf(":") + 1) : series;
  const among = own && name !== series ? [own] : trees.value;
  const isOfParameter = MAPS.indexOf(kind) < MAPS.indexOf("output_rms");
  for (const tensor of kind === "gradient_norm"
    ? [`${name}.grad`, `${name}_grad`, name]
    : isOfParameter
      ? [name]
      : []) {
    const tree = among.find(({ graph }) => graph.findValue(tensor) >= 0);
    if (tree) return selectValue(tree, tree.graph.findValue(tensor), true);
  }
  const [found] = [name.replaceAll(".", "/"), name].flatMap((each) => search(among, each, "nodes"));
  if (found?.kind === "item") selectItem(found.tree, found.item, true);
  else if (found?.kind === "node") selectNode(found.tree, found.node, true);
  else if (found?.kind === "value") selectValue(found.tree, found.value, true);
}

/** A target that can compute its past again shows its tensors at that step too. */
export function goToStep(step: number): void {
  changeAddress({ health: "on", mark: String(step) });
  if (can("replay") && address.peek().root) showStep(BigInt(step));
}

export function goToLayer(kind: string, layer: string, step: number): void {
  batch(() => {
    changeAddress({ curve: kind, layer });
    selectSeries(kind, layer);
    goToStep(step);
  });
}
