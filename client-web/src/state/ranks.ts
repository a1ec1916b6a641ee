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
