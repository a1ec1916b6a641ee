// What a user can ask of the server. Results come back as events; failures become a notice.
import { computed, signal } from "@preact/signals";
import { messageOf } from "../format";
import type { Pin } from "../protocol";
import { literalGlob } from "../watch/glob";
import {
  address,
  answering,
  breakpoints,
  changeAddress,
  isOnlooker,
  jobTargetId,
  pins,
  readOnly,
  server,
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

/** For what the page does by itself. */
export function inBackground(work: Promise<unknown>): void {
  work.catch((error: unknown) => complain(messageOf(error)));
}

/** For what the user has asked for. Its success takes down the complaint about an earlier try. */
export function attempt(work: Promise<unknown>): void {
  const earlier = notice.peek();
  inBackground(work.then(() => earlier?.failed && notice.peek() === earlier && (notice.value = undefined)));
}

const DOUBLE_CLICK_MS = 500;
const adding = new Set<string>();

/** A second request that comes before the first has shown in the page is a double click. */
function addOnce(rule: string, add: () => Promise<unknown>): void {
  if (adding.has(rule)) return;
  adding.add(rule);
  attempt(add().finally(() => setTimeout(() => adding.delete(rule), DOUBLE_CLICK_MS)));
}

export function control(verb: "pause" | "kill" | "detach"): void {
  attempt(server.call(verb, { target: targetId.value }));
}

export function deleteTarget(): void {
  const done = () => (address.value = { token: address.peek().token });
  attempt(server.call("deleteTarget", { target: jobTargetId.value }).then(done));
}

export function addWatch(text: string): void {
  addOnce(text, () => server.call("addWatch", { text, target: ruleTarget.value }));
}

export function breakpointAt(root: string, node: string) {
  const text = literalGlob(node);
  return breakpoints.value.find((point) => point.text === text && (point.root === root || !point.root));
}

export function toggleBreakpoint(root: string, node: string): void {
  if (readOnly.value) return tell(readOnlyNotice.value);
  const known = breakpointAt(root, node);
  const point = { text: literalGlob(node), root, target: ruleTarget.value };
  if (known) attempt(server.call("removeBreakpoint", { id: known.id }).then(() => adding.clear()));
  else addOnce(`${root}\n${node}`, () => server.call("addBreakpoint", point));
}

const hiddenPins = computed(() => address.value.hide?.split(",") ?? []);

export function isPlotted({ id }: Pin): boolean {
  return !hiddenPins.value.includes(String(id));
}

export function showPlot({ id }: Pin, shown: boolean): void {
  const others = hiddenPins.value.filter((each) => each !== String(id));
  changeAddress({ hide: (shown ? others : [...others, id]).join() || undefined });
}

/** What the user has chosen for the pin's plot, if anything. */
export function plotChoice({ id }: Pin): { quantity?: string; log: boolean } {
  const [, quantity, log] =
    address.value.plot
      ?.split(",")
      .find((each) => each.startsWith(`${id}:`))
      ?.split(":") ?? [];
  return { quantity, log: !!log };
}

export function choosePlot({ id }: Pin, quantity: string, log: boolean): void {
  const others =
    address
      .peek()
      .plot?.split(",")
      .filter((each) => !each.startsWith(`${id}:`)) ?? [];
  changeAddress({ plot: [...others, `${id}:${quantity}${log ? ":log" : ""}`].join() });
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
