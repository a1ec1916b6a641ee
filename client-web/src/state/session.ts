// The page's connection, and the state that every view reads.
import { computed, effect, signal } from "@preact/signals";
import { Connection, Denial } from "../connection";
import type { Link } from "../connection";
import { Target_State } from "../protocol";
import type { Preset, Target, Token } from "../protocol";
import { formatAddress, parseAddress } from "./address";
import type { Address } from "./address";
import { gapsOf } from "./coverage";
import { hitsOf } from "./hits";
import { appliesTo, jobId, ranksOf } from "./ranks";
import { EMPTY_STORE, applyEvent } from "./store";
import type { Store } from "./store";

const FRAME_MS = 16;
const ADDRESS_DELAY_MS = 100; // browsers limit how often a page may rewrite its address
const RUNNING_REFRESH_MS = 1000;

export const link = signal<Link>("connecting");
/** Why the link was refused. */
export const refusal = signal("");
/** What the page's token is. */
export const caller = signal<Token | undefined>(undefined);
/** The token is kept for the tab and taken out of the address, which people copy and show. */
const withKeptToken = (given: Address): Address => ({ token: sessionStorage.getItem("token") ?? undefined, ...given });
export const address = signal(withKeptToken(parseAddress(location.hash)));
export const presets = signal<readonly Preset[]>([]);
const store = signal(EMPTY_STORE);

/** False until the first snapshot, so that the page does not flash "no target". */
export const loaded = computed(() => store.value !== EMPTY_STORE && !!caller.value);
export const targets = computed(() => store.value.targets);
export const grpcAddress = computed(() => store.value.grpcAddress);
export const serverNotices = computed(() => store.value.notices);
export const isOnlooker = computed(() => caller.value?.role === "onlooker");

export function isLive(target: Target | undefined): boolean {
  return target?.state === Target_State.RUNNING || target?.state === Target_State.STOPPED;
}

/** It has ended, and yet answers, from files. */
export function isArchive(target: Target | undefined): boolean {
  return !!target?.abilities.includes("archive");
}

const answers = (target: Target | undefined) => isLive(target) || isArchive(target);

const isMine = ({ owner }: Target) => owner === caller.value?.user;

/** The target that the address names, by its id or by a hit; else the user's newest that answers, or their last. */
const named = computed(() => {
  const all = targets.value;
  const { target: given, hit } = address.value;
  const id =
    given ?? store.value.causes.find((cause) => hitsOf(cause).some((each) => String(each.id) === hit))?.first.target;
  if (id) return all.find((each) => each.id === id) ?? all.find((each) => jobId(each) === id);
  return all.filter(isMine).findLast(answers) ?? all.findLast(isMine);
});
/** A live target of the user's that came after their shown one. */
export const newcomer = computed(() => {
  const shown = named.value;
  const later = shown && isMine(shown) ? targets.value.slice(targets.value.indexOf(shown)) : [];
  return later.findLast((each) => answers(each) && isMine(each) && jobId(each) !== jobId(shown!));
});
export const ranks = computed(() => (named.value ? ranksOf(targets.value, named.value) : []));
export const target = computed(() => {
  const { target: id, rank } = address.value;
  const all = ranks.value;
  return (
    all.find(({ member }) => member && String(member.rank) === rank) ?? all.find((each) => each.id === id) ?? all[0]
  );
});
/** The shown target is another user's, or the token is an onlooker's. */
export const readOnly = computed(() => isOnlooker.value || (!!target.value && !isMine(target.value)));
export const gaps = computed(() => gapsOf(ranks.value));
export const jobTargetId = computed(() => (target.value ? jobId(target.value) : ""));
export const targetId = computed(() => target.value?.id ?? "");
export const live = computed(() => isLive(target.value));
export const running = computed(() => target.value?.state === Target_State.RUNNING);
export const stopped = computed(() => target.value?.state === Target_State.STOPPED);
export const jobIsLive = computed(() => ranks.value.some(isLive));
/** One rank that is stopped holds up the others, whatever they are doing. */
export const jobIsHeld = computed(() => ranks.value.some(({ state }) => state === Target_State.STOPPED));
export const archived = computed(() => isArchive(target.value));
export const answering = computed(() => answers(target.value));
/** It is gone, and the server has some tensors of its hits. */
export const remembered = computed(() => !answering.value && !!target.value?.keptTensors);
export const steerable = computed(() => stopped.value && !readOnly.value);
const abilities = computed(() => (answering.value && target.value?.abilities.join()) || "");

type Ability = "read" | "replay" | "moments" | "explain" | "travel" | "write" | "precision" | "diff" | "extract";

export function can(ability: Ability): boolean {
  return abilities.value.split(",").includes(ability);
}

export const readable = computed(() => can("read"));
export const canExplain = computed(() => can("replay") || can("explain"));
export const canLookBack = computed(() => can("replay") || remembered.value);

/** Changes only when other rules may apply, and not with each move of the target. */
const audience = computed(() => [caller.value?.user, ...ranks.value.map(({ id }) => id)].join());

/** Those that apply to the shown job or, without one, to the user's targets to come. */
function rulesShown<T extends { owner: string; target: string }>(pick: (store: Store) => readonly T[]) {
  const all = computed(() => pick(store.value));
  return computed(() => {
    void audience.value;
    const [job, user] = [ranks.peek(), caller.peek()?.user];
    return all.value.filter((rule) =>
      job.length ? job.some((rank) => appliesTo(rule, rank)) : !rule.target && rule.owner === user,
    );
  });
}

export const watches = rulesShown((known) => known.watches);
export const breakpoints = rulesShown((known) => known.breakpoints);

const allCauses = computed(() => store.value.causes);
const allPins = computed(() => store.value.pins);
const rankIds = computed(() => ranks.value.map(({ id }) => id).join());
/** Of all the ranks, which report in any order. */
export const jobCauses = computed(() => {
  const ids = rankIds.value.split(",");
  const own = allCauses.value.filter(({ first }) => ids.includes(first.target));
  return ids.length > 1 ? own.sort((a, b) => Number(a.first.position?.step) - Number(b.first.position?.step)) : own;
});
export const causes = computed(() => jobCauses.value.filter(({ first }) => first.target === targetId.value));
export const pins = computed(() => allPins.value.filter((pin) => pin.target === targetId.value));

const ticks = signal(0);
/** Changes whenever what was fetched from the target may be out of date. */
export const epoch = computed(() => {
  const { id, state, stop, position, hits, keptTensors } = target.value ?? {};
  const afterlife = live.value ? [] : [archived.value, position?.step, hits, keptTensors];
  return [link.value, id, state, stop?.number, ticks.value, ...afterlife].join();
});

export const server = new Connection((state, why = "") => {
  link.value = state;
  refusal.value = why;
  // Any other failure is the socket's, which reopens.
  if (state === "open") subscribe().catch((error: unknown) => error instanceof Denial && server.refuse(error.message));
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
  await Promise.all([
    events,
    server.call("getCaller", {}).then((token) => (caller.value = token)),
    server.call("listPresets", {}).then((list) => (presets.value = list.presets)),
  ]);
}

export function changeAddress(change: Address): void {
  address.value = { ...address.peek(), ...change };
}

export function showTarget(shown: Target): void {
  address.value = { token: address.peek().token, target: jobId(shown) };
}

/** The page stays with the first target that it shows. Under `debug`, that is not one of an earlier day. */
function holdOnToTarget(): void {
  effect(() => {
    const shown = loaded.value && !address.value.target ? named.value : undefined;
    if (shown && (answers(shown) || !store.value.expectsTarget)) changeAddress({ target: jobId(shown) });
  });
}

export function startSession(): void {
  holdOnToTarget();
  const token = computed(() => address.value.token ?? "");
  effect(() => {
    const url = new URL("ws", location.href);
    url.protocol = url.protocol.replace("http", "ws");
    link.value = "connecting";
    caller.value = undefined;
    sessionStorage.setItem("token", token.value);
    server.open(url, token.value);
  });
  effect(() => {
    const fragment = formatAddress({ ...address.value, token: undefined });
    const timer = setTimeout(() => history.replaceState(null, "", fragment), ADDRESS_DELAY_MS);
    return () => clearTimeout(timer);
  });
  addEventListener("hashchange", ({ newURL }) => (address.value = withKeptToken(parseAddress(new URL(newURL).hash))));
  setInterval(() => {
    if (running.peek() && !document.hidden) ticks.value++;
  }, RUNNING_REFRESH_MS);
}
