// A target's state in a word.
import { Target_State } from "../protocol";
import type { Target } from "../protocol";
import { isArchive } from "../state/session";

const REASONS: Readonly<Record<string, string>> = {
  start: "Ready",
  hit: "Hit",
  breakpoint: "Breakpoint",
  error: "Error",
  end: "At the end",
  edit: "Edited",
};

export function describeState(target: Target): string {
  const { state, stop, end, waiting } = target;
  if (state === Target_State.RUNNING) return waiting ? "Waiting" : "Running";
  if (state === Target_State.STOPPED) return REASONS[stop?.reason ?? ""] ?? "Paused";
  if (state === Target_State.LOST) return "Lost";
  if (isArchive(target)) return "Dump";
  return end?.error ? "Failed" : end?.killed ? "Killed" : end?.detached ? "Detached" : "Ended";
}
