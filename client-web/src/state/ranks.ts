// The targets that are ranks of one job.
import type { Target } from "../protocol";

const ALARMS = ["hit", "breakpoint", "error"];

/** By rising rank. A target that is in no job is its only rank. */
export function ranksOf(all: readonly Target[], target: Target): Target[] {
  const job = target.member?.job;
  if (job === undefined) return [target];
  return all.filter(({ member }) => member?.job === job).sort((a, b) => a.member!.rank - b.member!.rank);
}

/** Those whose own stop holds up the job, the one with the earliest hit first. */
export function findAlarmed(ranks: readonly Target[]): Target[] {
  const order = ({ stop }: Target) => Number(stop?.hits[0] ?? Number.MAX_SAFE_INTEGER);
  return ranks.filter(({ stop }) => ALARMS.includes(stop?.reason ?? "")).sort((a, b) => order(a) - order(b));
}

/** A rank is named JOB/RANK. */
export function jobName({ name, member }: Target): string {
  return member ? name.replace(/\/\d+$/, "") : name;
}

/** A job counts as one target, under an id of its own. */
export function jobId({ id, member }: Target): string {
  return member?.job ?? id;
}

/** Whether a watch or breakpoint applies to that target. */
export function appliesTo(rule: { owner: string; target: string }, target: Target): boolean {
  return rule.target ? rule.target === target.id || rule.target === jobId(target) : rule.owner === target.owner;
}

export function countHits(ranks: readonly Target[], watch: bigint): bigint {
  return ranks.reduce((sum, { watchIds, watchHits }) => sum + (watchHits[watchIds.indexOf(watch)] ?? 0n), 0n);
}
