// Data that is fetched from the target and goes out of date as it runs.
import { useEffect, useState } from "preact/hooks";
import { Overtaken } from "../connection";
import { messageOf } from "../format";
import { epoch, link, running } from "./session";

/** While a target runs we rest this many times as long as the last answer took, to leave it its speed. */
const REST_FACTOR = 10;

/**
 * Calls `refresh` now and whenever the target has moved, one call at a time, until the returned function is called.
 * `refresh` must not reject.
 */
export function keepFresh(refresh: (abort: AbortSignal) => Promise<void>): () => void {
  const control = new AbortController();
  let busy = false;
  let served: string | undefined;
  let restUntil = 0;
  const serve = () => {
    if (busy || control.signal.aborted || link.peek() !== "open" || served === epoch.peek()) return;
    const start = performance.now();
    if (running.peek() && start < restUntil) return;
    busy = true;
    served = epoch.peek();
    void refresh(control.signal).then(() => {
      restUntil = start + REST_FACTOR * (performance.now() - start);
      busy = false;
      serve();
    });
  };
  const unsubscribe = epoch.subscribe(serve);
  return () => {
    unsubscribe();
    control.abort();
  };
}

const TURN_MS = 40;
const MOST_TURNS = 50;
let queriesInFlight = 0;

/** A target answers one question at a time. What can wait lets those that someone is looking at go first. */
export async function yieldTurn(): Promise<void> {
  for (let turn = 0, quiet = 0; turn < MOST_TURNS && quiet < 2; turn++) {
    await new Promise((resolve) => setTimeout(resolve, TURN_MS));
    quiet = queriesInFlight ? 0 : quiet + 1;
  }
}

export interface Answer<T> {
  readonly data?: T;
  readonly error?: string;
  /** It is about another subject, and must not be shown as this one's. */
  readonly outdated?: boolean;
}

export function nameOf(key: unknown): string {
  return JSON.stringify(key, (_, value: unknown) => (typeof value === "bigint" ? String(value) : value));
}

/**
 * `key` names what `fetch` asks for, and its first item the subject: a tensor at a moment, say. The last answer
 * stays until the next comes, so that nothing flickers.
 */
export function useQuery<T>(
  key: readonly unknown[],
  fetch: (abort: AbortSignal) => Promise<T>,
  ready = true,
): Answer<T> {
  const [name, subject] = [nameOf(key), nameOf(key[0])];
  const [answer, setAnswer] = useState<Answer<T> & { subject?: string }>({});
  useEffect(
    () => {
      if (!ready) return undefined;
      return keepFresh(async (abort) => {
        queriesInFlight++;
        const outcome = await fetch(abort).then(
          (data) => ({ data }),
          (error: unknown) => (error instanceof Overtaken ? undefined : { error: messageOf(error) }),
        );
        queriesInFlight--;
        if (outcome && !abort.aborted && link.peek() === "open") setAnswer({ ...outcome, subject });
      });
    },
    // eslint-disable-next-line react-hooks/exhaustive-deps -- the key stands for `fetch`
    [name, ready],
  );
  return { ...answer, outdated: answer.subject !== subject };
}
