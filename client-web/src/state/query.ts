// Data that is fetched from the target and goes out of date as it runs.
import { useEffect, useState } from "preact/hooks";
import { messageOf } from "../format";
import { link, moment, running } from "./session";

/** While a target runs we rest this many times as long as the last answer took, to leave it its speed. */
const REST_FACTOR = 10;

/**
 * Calls `refresh` now and at each new moment, one call at a time, until the returned function is called.
 * `refresh` must not reject.
 */
export function keepFresh(refresh: (abort: AbortSignal) => Promise<void>): () => void {
  const control = new AbortController();
  let busy = false;
  let served: string | undefined;
  let restUntil = 0;
  const serve = () => {
    if (busy || control.signal.aborted || link.peek() !== "open" || served === moment.peek()) return;
    const start = performance.now();
    if (running.peek() && start < restUntil) return;
    busy = true;
    served = moment.peek();
    void refresh(control.signal).then(() => {
      restUntil = start + REST_FACTOR * (performance.now() - start);
      busy = false;
      serve();
    });
  };
  const unsubscribe = moment.subscribe(serve);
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
}

/** `key` names what `fetch` asks for. The last answer stays until the next comes, so that nothing flickers. */
export function useQuery<T>(
  key: readonly unknown[],
  fetch: (abort: AbortSignal) => Promise<T>,
  ready = true,
): Answer<T> {
  const name = JSON.stringify(key, (_, value: unknown) => (typeof value === "bigint" ? String(value) : value));
  const [answer, setAnswer] = useState<Answer<T>>({});
  useEffect(
    () => {
      if (!ready) return undefined;
      return keepFresh(async (abort) => {
        queriesInFlight++;
        const outcome = await fetch(abort).then(
          (data) => ({ data }),
          (error: unknown) => ({ error: messageOf(error) }),
        );
        queriesInFlight--;
        if (!abort.aborted && link.peek() === "open") setAnswer(outcome);
      });
    },
    // eslint-disable-next-line react-hooks/exhaustive-deps -- the key stands for `fetch`
    [name, ready],
  );
  return answer;
}
