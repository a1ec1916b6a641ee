// Moving the target, forwards or back, and changing its values. Each ends in a stop, which comes as an event.
//
// Moves that are asked for in quick succession are made in turn. A stop for any other reason, such as a hit,
// drops those that are waiting.
import { computed, signal } from "@preact/signals";
import type { Request } from "../connection";
import { ResumeRequest_Mode as Mode } from "../protocol";
import type { Outcome } from "../protocol";
import { attempt, control, readOnlyNotice, stepCount, tell } from "./actions";
import { PRESENT } from "./address";
import { runJob, startJob } from "./job";
import {
  archived,
  can,
  changeAddress,
  jobIsHeld,
  jobIsLive,
  readOnly,
  server,
  stopped,
  target,
  targetId,
} from "./session";

/** A move that takes longer is a run, which can be paused and takes no more moves. */
const BRIEF_MS = 500;
/** So that a key that is held down does not run on for long after it is let go. */
const MOST_WAITING = 20;

const waiting: (() => Promise<Outcome | undefined>)[] = [];
let isDraining = false;
/** A brief move is under way, or has ended in a stop that the page does not show yet. */
const inStride = signal(false);
let strideTimer: ReturnType<typeof setTimeout> | undefined;

function prolongStride(): void {
  inStride.value = true;
  clearTimeout(strideTimer);
  strideTimer = setTimeout(() => (inStride.value = false), BRIEF_MS);
}

function endStride(): void {
  waiting.length = 0;
  inStride.value = false;
}

async function drain(): Promise<void> {
  const id = targetId.peek();
  isDraining = true;
  try {
    for (let move; targetId.peek() === id && (move = waiting.shift());) {
      prolongStride();
      const reason = (await move())?.target?.stop?.reason;
      if (reason !== "step" && reason !== "travel") return endStride();
      prolongStride();
    }
  } finally {
    waiting.length = 0;
    isDraining = false;
  }
}

function enqueue(move: () => Promise<Outcome | undefined>): void {
  if (waiting.length < MOST_WAITING) waiting.push(move);
  if (!isDraining) attempt(drain());
}

export const canMove = computed(() => (stopped.value || inStride.value) && !readOnly.value);
export const canTravel = computed(() => (canMove.value || (archived.value && !readOnly.value)) && can("travel"));
/** The program has ended or failed, and is kept only to be looked at. */
export const atLastStop = computed(() => can("travel") && /^(end|error)$/.test(target.value?.stop?.reason ?? ""));
export const canStep = computed(() => canMove.value && !atLastStop.value);
export const canPause = computed(() => jobIsLive.value && !jobIsHeld.value && !inStride.value);

export function resume(mode: Mode, goal: { root?: string; node?: string } = {}): void {
  if (mode === Mode.CONTINUE ? readOnly.value : !canMove.value) return;
  const steps = mode === Mode.STEPS ? BigInt(stepCount.value) : 0n;
  const request = { target: targetId.value, mode, steps, noWait: mode === Mode.CONTINUE, ...goal };
  const move = () => server.call("resume", request);
  if (mode !== Mode.CONTINUE || inStride.value) enqueue(move);
  else attempt(move());
}

export function travel(seek: Request<"travel">): void {
  if (!canTravel.value) return;
  // An archive only shows another step, and no stop follows.
  if (archived.value) changeAddress({ hit: undefined, ...PRESENT });
  enqueue(() =>
    runJob("Travelling", (id, abort) => {
      // A seek into the future is a plain run, which outlives the call.
      abort.addEventListener("abort", () => attempt(server.call("pause", { target: id })));
      return server.call("travel", { ...seek, target: id }, abort);
    }),
  );
}

export function continueOrPause(): void {
  if (readOnly.value) tell(readOnlyNotice.value);
  else if (canPause.value) control("pause");
  else if (atLastStop.value) travel({ step: 0n });
  else if (jobIsLive.value) resume(Mode.CONTINUE);
}

export function write(root: string, name: string, value: Request<"write">["value"]): void {
  startJob(`Setting ${name}`, (id, abort) => server.call("write", { target: id, root, name, value }, abort));
}
