// What a user can ask of the server. Results come back as events; failures become a notice.
import { computed, signal } from "@preact/signals";
import { messageOf } from "../format";
import { ResumeRequest_Mode as Mode } from "../protocol";
import type { Pin } from "../protocol";
import { literalGlob } from "../watch/glob";
import {
  address,
  answering,
  breakpoints,
  changeAddress,
  isOnlooker,
  jobIsHeld,
  jobIsLive,
  jobTargetId,
  pins,
  readOnly,
  server,
  steerable,
  target,
  targetId,
} from "./session";

export const readOnlyNotice = computed(() =>
  isOnlooker.value
    ? "This token is for onlookers: it can look at everything, and change nothing."
    : `This target belongs to ${target.value?.owner}: you can look at everything, and change nothing.`,
);

export const notice = signal<{ text: string; failed: boolean } | undefined>(undefined);
export const stepCount = signal(1);
/** Whether new watches and breakpoints are for the shown job alone, and not for all of the user's. */
export const onlyThisJob = signal(false);
export const ruleTarget = computed(() => (onlyThisJob.value && answering.value ? jobTargetId.value : ""));

export function tell(text: string): void {
  notice.value = { text, failed: false };
}

export function complain(text: string): void {
  notice.value = { text, failed: true };
}

export function attempt(work: Promise<unknown>): void {
  work.catch((error: unknown) => complain(messageOf(error)));
}

export function resume(mode: Mode, goal: { root?: string; node?: string } = {}): void {
  if (mode === Mode.CONTINUE ? readOnly.value : !steerable.value) return;
  const steps = mode === Mode.STEPS ? BigInt(stepCount.value) : 0n;
  attempt(server.call("resume", { target: targetId.value, mode, steps, noWait: true, ...goal }));
}

export function control(verb: "pause" | "kill" | "detach"): void {
  attempt(server.call(verb, { target: targetId.value }));
}

export function deleteTarget(): void {
  const done = () => (address.value = { token: address.peek().token });
  attempt(server.call("deleteTarget", { target: jobTargetId.value }).then(done));
}

export function continueOrPause(): void {
  if (readOnly.value) tell(readOnlyNotice.value);
  else if (jobIsHeld.value) resume(Mode.CONTINUE);
  else if (jobIsLive.value) control("pause");
}

export function addWatch(text: string): void {
  attempt(server.call("addWatch", { text, target: ruleTarget.value }));
}

export function breakpointAt(root: string, node: string) {
  const text = literalGlob(node);
  return breakpoints.value.find((point) => point.text === text && (point.root === root || !point.root));
}

export function toggleBreakpoint(root: string, node: string): void {
  if (readOnly.value) return tell(readOnlyNotice.value);
  const known = breakpointAt(root, node);
  if (known) attempt(server.call("removeBreakpoint", { id: known.id }));
  else attempt(server.call("addBreakpoint", { text: literalGlob(node), root, target: ruleTarget.value }));
}

const hiddenPins = computed(() => address.value.hide?.split(",") ?? []);

export function isPlotted({ id }: Pin): boolean {
  return !hiddenPins.value.includes(String(id));
}

export function showPlot({ id }: Pin, shown: boolean): void {
  const others = hiddenPins.value.filter((each) => each !== String(id));
  changeAddress({ hide: (shown ? others : [...others, id]).join() || undefined });
}

export function pinOf(root: string, tensor: string) {
  return pins.value.find((pin) => pin.tensor === tensor && pin.root === root);
}

/** A history cannot be recorded again, so this only hides a plot that is there. */
export function togglePlot(root: string, tensor: string): void {
  const known = pinOf(root, tensor);
  if (known) showPlot(known, !isPlotted(known));
  else if (readOnly.value) tell(readOnlyNotice.value);
  else attempt(server.call("addPin", { target: jobTargetId.value, root, tensor }));
}

export function unpin(pin: Pin): void {
  attempt(server.call("removePin", { id: pin.id }).then(() => showPlot(pin, true)));
}
