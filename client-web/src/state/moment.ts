// The one moment at which the page shows values: the target's stop, unless the address names another.
// Every read carries it, and what was read for another moment is not shown.
import { computed } from "@preact/signals";
import type { Hit, Position } from "../protocol";
import { PRESENT, parseMoment } from "./address";
import type { Moment, When } from "./address";
import { address, archived, can, canLookBack, changeAddress, remembered, target } from "./session";

/** As the fields of a read. */
export interface ReadTime {
  readonly at?: Moment;
  readonly stop: bigint;
}

const named = computed(() => {
  const { step, in: root, event, updated } = address.value;
  return JSON.stringify({ step, in: root, event, updated });
});
const stop = computed(() => target.value?.stop?.number ?? 0n);

export const shownMoment = computed((): Moment | undefined => {
  const at = parseMoment(JSON.parse(named.value) as When);
  return at && !can("moments") && !remembered.value ? { step: at.step, event: at.event } : at;
});

export const readTime = computed((): ReadTime => ({ at: shownMoment.value, stop: stop.value }));

export function showStep(step: bigint | undefined): void {
  changeAddress({ ...PRESENT, step: step?.toString() });
}

/** The moment at which what was computed at `position` can be seen. That is the present, wherever it will do. */
export function momentFor({ step, root, event, updated, frames }: Position): When {
  const now = target.peek()?.stop?.position;
  const sameRun = now?.step === step && now.root === root && now.updated === updated;
  const present = sameRun && (frames.length ? now.event === event && can("moments") : now.event >= event);
  if (present || !canLookBack.peek()) return PRESENT;
  if (archived.peek()) return { ...PRESENT, step: String(step), event: event ? String(event) : undefined };
  return { step: String(step), in: root, event: String(event), updated: updated ? "1" : undefined };
}

/** An edit may have changed what the hit saw. */
export function predatesEdit({ id, target: owner, position }: Hit): boolean {
  const shown = target.value;
  return owner === shown?.id && id <= shown.lastUneditedHit && (position?.step ?? 0n) >= shown.editedStep;
}
