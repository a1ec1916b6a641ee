// What the server knows, as a pure function of its events.
import type { Breakpoint, Event, Notice, Pin, Target, Watch } from "../protocol";
import { addHit } from "./hits";
import type { Cause } from "./hits";

export interface Store {
  readonly targets: readonly Target[];
  readonly watches: readonly Watch[];
  readonly breakpoints: readonly Breakpoint[];
  readonly pins: readonly Pin[];
  readonly causes: readonly Cause[];
  readonly grpcAddress: string;
  readonly notices: readonly Notice[];
  readonly expectsTarget: boolean;
}

const MAX_NOTICES = 8;

export const EMPTY_STORE: Store = {
  targets: [],
  watches: [],
  breakpoints: [],
  pins: [],
  causes: [],
  grpcAddress: "",
  notices: [],
  expectsTarget: false,
};

function put<T extends { id: unknown }>(list: readonly T[], entry: T): readonly T[] {
  const known = list.some(({ id }) => id === entry.id);
  return known ? list.map((old) => (old.id === entry.id ? entry : old)) : [...list, entry];
}

function drop<T extends { id: unknown }>(list: readonly T[], id: T["id"]): readonly T[] {
  return list.filter((entry) => entry.id !== id);
}

export function applyEvent(store: Store, { body }: Event): Store {
  switch (body.case) {
    case "snapshot": {
      const { targets, watches, breakpoints, pins, hits, grpcAddress, notices, expectsTarget } = body.value;
      return {
        targets,
        watches,
        breakpoints,
        pins,
        grpcAddress,
        notices,
        expectsTarget,
        causes: hits.reduce(addHit, []),
      };
    }
    case "target":
      return { ...store, targets: put(store.targets, body.value) };
    case "targetRemoved":
      return {
        ...store,
        targets: drop(store.targets, body.value),
        pins: store.pins.filter(({ target }) => target !== body.value),
        causes: store.causes.filter(({ first }) => first.target !== body.value),
      };
    case "watch":
      return { ...store, watches: put(store.watches, body.value) };
    case "watchRemoved":
      return { ...store, watches: drop(store.watches, body.value) };
    case "breakpoint":
      return { ...store, breakpoints: put(store.breakpoints, body.value) };
    case "breakpointRemoved":
      return { ...store, breakpoints: drop(store.breakpoints, body.value) };
    case "pin":
      return { ...store, pins: put(store.pins, body.value) };
    case "pinRemoved":
      return { ...store, pins: drop(store.pins, body.value) };
    case "hit":
      return { ...store, causes: addHit(store.causes, body.value) };
    case "notice":
      return { ...store, notices: [...store.notices, body.value].slice(-MAX_NOTICES) };
    default:
      return store;
  }
}
