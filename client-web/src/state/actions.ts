// What a user can ask of the server. Results come back as events; failures become a notice.
import { signal } from "@preact/signals";
import { messageOf } from "../format";
import { ResumeRequest_Mode as Mode } from "../protocol";
import { literalGlob } from "../watch/glob";
import { breakpoints, pins, readOnly, running, server, steerable, targetId } from "./session";

export const READ_ONLY_NOTICE = "This token is for onlookers: it can look at everything, and change nothing.";

export const notice = signal<{ text: string; failed: boolean } | undefined>(undefined);
export const stepCount = signal(1);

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
  if (!steerable.value) return;
  const steps = mode === Mode.STEPS ? BigInt(stepCount.value) : 0n;
  attempt(server.call("resume", { target: targetId.value, mode, steps, noWait: true, ...goal }));
}

export function control(verb: "pause" | "kill" | "detach"): void {
  attempt(server.call(verb, { target: targetId.value }));
}

export function continueOrPause(): void {
  if (readOnly.value) tell(READ_ONLY_NOTICE);
  else if (running.value) control("pause");
  else resume(Mode.CONTINUE);
}

export function addWatch(text: string): void {
  attempt(server.call("addWatch", { text }));
}

export function breakpointAt(root: string, node: string) {
  const text = literalGlob(node);
  return breakpoints.value.find((point) => point.text === text && (point.root === root || !point.root));
}

export function toggleBreakpoint(root: string, node: string): void {
  if (readOnly.value) return tell(READ_ONLY_NOTICE);
  const known = breakpointAt(root, node);
  if (known) attempt(server.call("removeBreakpoint", { id: known.id }));
  else attempt(server.call("addBreakpoint", { text: literalGlob(node), root }));
}

export function pinOf(root: string, tensor: string) {
  return pins.value.find((pin) => pin.tensor === tensor && pin.root === root);
}

export function togglePin(root: string, tensor: string): void {
  if (readOnly.value) return tell(READ_ONLY_NOTICE);
  const known = pinOf(root, tensor);
  if (known) attempt(server.call("removePin", { id: known.id }));
  else attempt(server.call("addPin", { target: targetId.value, root, tensor }));
}
