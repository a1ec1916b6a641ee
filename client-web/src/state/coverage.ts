// What the ranks of a job have looked at, and what they could not.
import { formatCount, plural } from "../format";
import type { Target, Unchecked } from "../protocol";

export interface Gap {
  readonly first: Unchecked;
  /** Those that have it; empty for a target that is in no job. */
  readonly ranks: readonly number[];
}

/** Each `what` once, however many ranks have it. */
export function gapsOf(ranks: readonly Target[]): Gap[] {
  const gaps = new Map<string, Gap>();
  for (const { unchecked, member } of ranks) {
    for (const each of unchecked) {
      const { first = each, ranks = [] } = gaps.get(each.what) ?? {};
      gaps.set(each.what, { first, ranks: member ? [...ranks, member.rank] : ranks });
    }
  }
  return [...gaps.values()];
}

/** The line with which a run ends, as the command line has it. `gaps` counts those of the whole job. */
export function describeCoverage({ end }: Target, gaps: number): string | undefined {
  if (!end?.coverage) return undefined;
  const { tensors, watches } = end.coverage;
  const unchecked = Math.max(Number(end.coverage.unchecked), gaps);
  return (
    `Checked ${plural(tensors, "tensor")} in ${plural(end.steps, "full step")} ` +
    `with ${formatCount(watches)} ${watches === 1n ? "watch" : "watches"}; ` +
    `${unchecked ? plural(unchecked, "thing") : "nothing"} unchecked`
  );
}
