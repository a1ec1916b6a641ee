// Hits, folded so that one cause is one row, in bounded memory.
import type { Hit } from "../protocol";

export interface Cause {
  /** The earliest hit of the group, which stands for it. */
  readonly first: Hit;
  readonly latest: Hit;
  /** The first hit on each other tensor that it spread to, in execution order. */
  readonly spread: readonly Hit[];
}

export const MAX_CAUSES = 500;
export const MAX_SPREAD = 200;

const sameTensor = (a: Hit, b: Hit) => a.tensor === b.tensor && a.position?.root === b.position?.root;

/** When there are too many causes the middle goes: the first are where trouble began, the last are news. */
export function addHit(causes: readonly Cause[], hit: Hit): readonly Cause[] {
  const at = hit.group
    ? causes.findLastIndex(({ first }) => first.group === hit.group && first.target === hit.target)
    : -1;
  const next = [...causes];
  const cause = causes[at];
  if (cause) {
    const known = sameTensor(cause.first, hit) || cause.spread.some((other) => sameTensor(other, hit));
    const spread = known || cause.spread.length === MAX_SPREAD ? cause.spread : [...cause.spread, hit];
    next[at] = { first: cause.first, latest: hit, spread };
  } else if (next.push({ first: hit, latest: hit, spread: [] }) > MAX_CAUSES) {
    next.splice(MAX_CAUSES / 2, 1);
  }
  return next;
}

export function hitsOf({ first, latest, spread }: Cause): Hit[] {
  return [first, ...spread, latest];
}

/** A `fault` is positioned at its origin, while its tensor may be the one that was judged, such as the loss. */
export function tensorToShow({ watch, cause, position, tensor }: Hit): string {
  const origin = cause?.path[cause.origin];
  const atOrigin = origin?.position?.node === position?.node && origin?.position?.root === position?.root;
  return (/^fault\b/.test(watch) && atOrigin && origin?.element?.tensor) || tensor;
}

/** A cause, and the groups of other ranks that it reached through a collective. */
export interface Incident extends Cause {
  readonly echoes: readonly Hit[];
}

export function foldIncidents(causes: readonly Cause[]): Incident[] {
  const byIncident = new Map<bigint, Cause[]>();
  for (const cause of causes) {
    const key = cause.first.incident || -cause.first.id;
    byIncident.set(key, [...(byIncident.get(key) ?? []), cause]);
  }
  return [...byIncident.values()].map((groups) => {
    const origin = groups.find(({ first }) => !first.cause?.fromOtherRank) ?? groups[0]!;
    return { ...origin, echoes: groups.filter((group) => group !== origin).map(({ first }) => first) };
  });
}
