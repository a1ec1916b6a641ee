// The one long call that this page is waiting for. A target does one thing at a time, so a new job ends the last.
import { signal } from "@preact/signals";
import { attempt } from "./actions";
import { targetId } from "./session";

export const job = signal<{ readonly title: string; readonly cancel: () => void } | undefined>(undefined);

/** A failure becomes a notice, unless the job was cancelled. */
export function startJob(title: string, work: (target: string, abort: AbortSignal) => Promise<unknown>): void {
  const control = new AbortController();
  const own = { title, cancel: () => control.abort() };
  job.peek()?.cancel();
  job.value = own;
  attempt(
    work(targetId.peek(), control.signal)
      .catch((error: unknown) => {
        if (!control.signal.aborted) throw error;
      })
      .finally(() => job.peek() === own && (job.value = undefined)),
  );
}
