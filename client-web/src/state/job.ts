// The one long call that this page is waiting for. A target does one thing at a time, so a new job ends the last.
import { signal } from "@preact/signals";
import { attempt } from "./actions";
import { targetId } from "./session";

export const job = signal<{ readonly title: string; readonly cancel: () => void } | undefined>(undefined);

type Work<T> = (target: string, abort: AbortSignal) => Promise<T>;

/** Gives undefined if the job is cancelled. */
export function runJob<T>(title: string, work: Work<T>): Promise<T | undefined> {
  const control = new AbortController();
  const own = { title, cancel: () => control.abort() };
  job.peek()?.cancel();
  job.value = own;
  return work(targetId.peek(), control.signal)
    .catch((error: unknown) => {
      if (!control.signal.aborted) throw error;
      return undefined;
    })
    .finally(() => job.peek() === own && (job.value = undefined));
}

/** A failure becomes a notice. */
export function startJob(title: string, work: Work<unknown>): void {
  attempt(runJob(title, work));
}
