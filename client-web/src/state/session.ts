// The page's connection, and the state that every view reads.
import { computed, effect, signal } from "@preact/signals";
import { Connection } from "../connection";
import type { Link } from "../connection";
import { Target_State } from "../protocol";
import type { Preset, Target } from "../protocol";
import { formatAddress, parseAddress } from "./address";
import type { Address } from "./address";
import { EMPTY_STORE, applyEvent } from "./store";

const FRAME_MS = 16;
const ADDRESS_DELAY_MS = 100; // browsers limit how often a page may rewrite its address
const RUNNING_REFRESH_MS = 1000;

export const link = signal<Link>("connecting");
export const address = signal<Address>(parseAddress(location.hash));
export const presets = signal<readonly Preset[]>([]);
const store = signal(EMPTY_STORE);

/** False until the first snapshot, so that the page does not flash "no target". */
export const loaded = computed(() => store.value !== EMPTY_STORE);
export const targets = computed(() => store.value.targets);
export const watches = computed(() => store.value.watches);
export const breakpoints = computed(() => store.value.breakpoints);
export const grpcAddress = computed(() => store.value.grpcAddress);

export function isLive(target: Target | undefined): boolean {
  return target?.state === Target_State.RUNNING || target?.state === Target_State.STOPPED;
}

export const target = computed(() => {
  const all = targets.value;
  return all.find(({ id }) => id === address.value.target) ?? all.findLast(isLive) ?? all.at(-1);
});
export const targetId = computed(() => target.value?.id ?? "");
export const live = computed(() => isLive(target.value));
export const running = computed(() => target.value?.state === Target_State.RUNNING);
export const stopped = computed(() => target.value?.state === Target_State.STOPPED);
/** It has ended, but its past is on disk, and it is still there to read it. */
export const archived = computed(() => !!target.value?.abilities.includes("archive"));
export const answers = computed(() => live.value || archived.value);
const abilities = computed(() => (answers.value && target.value?.abilities.join()) || "");

export function can(ability: "read" | "replay" | "travel" | "write" | "precision" | "diff" | "extract"): boolean {
  return abilities.value.split(",").includes(ability);
}

export const readable = computed(() => can("read"));

const allCauses = computed(() => store.value.causes);
const allPins = computed(() => store.value.pins);
export const causes = computed(() => allCauses.value.filter(({ first }) => first.target === targetId.value));
export const pins = computed(() => allPins.value.filter((pin) => pin.target === targetId.value));

const ticks = signal(0);
/** Changes whenever what was fetched from the target may be out of date. */
export const moment = computed(() => {
  const { id, state, stop, position } = target.value ?? {};
  return [link.value, id, state, stop?.number, archived.value && position?.step, ticks.value].join();
});

export const server = new Connection((state) => {
  link.value = state;
  if (state === "open") subscribe().catch(() => undefined); // it fails only with the socket, which reopens
});

/** Events are applied as they come but shown once a frame, so a flood costs neither memory nor paints. */
async function subscribe(): Promise<void> {
  let latest = store.peek();
  let flush: ReturnType<typeof setTimeout> | undefined;
  const events = server.stream("subscribe", {}, (event) => {
    latest = applyEvent(latest, event);
    flush ??= setTimeout(() => {
      flush = undefined;
      store.value = latest;
    }, FRAME_MS);
  });
  await Promise.all([events, server.call("listPresets", {}).then((list) => (presets.value = list.presets))]);
}

export function changeAddress(change: Address): void {
  address.value = { ...address.peek(), ...change };
}

export function startSession(): void {
  const token = computed(() => address.value.token ?? "");
  effect(() => {
    const url = new URL("ws", location.href);
    url.protocol = url.protocol.replace("http", "ws");
    link.value = "connecting";
    server.open(url, token.value);
  });
  effect(() => {
    const fragment = formatAddress(address.value);
    const timer = setTimeout(() => history.replaceState(null, "", fragment), ADDRESS_DELAY_MS);
    return () => clearTimeout(timer);
  });
  addEventListener("hashchange", ({ newURL }) => (address.value = parseAddress(new URL(newURL).hash)));
  setInterval(() => {
    if (running.peek() && !document.hidden) ticks.value++;
  }, RUNNING_REFRESH_MS);
}
