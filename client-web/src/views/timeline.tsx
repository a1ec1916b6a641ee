// A lane for each root: the steps at which it ran, and its hits. Dragging along it moves the target through time.
import { useRef, useState } from "preact/hooks";
import { clamp, formatCount, plural, roundUp } from "../format";
import type { RunSpan, Timeline_Mark } from "../protocol";
import { attempt } from "../state/actions";
import { roots } from "../state/graphs";
import { useQuery } from "../state/query";
import { findHit, selectHit } from "../state/selection";
import { archived, can, link, server, target, targetId } from "../state/session";
import { canTravel, travel } from "../state/moves";
import { handleKeys, useSize } from "./hooks";

/** Runs are separate bars while there is room to tell them apart. */
function spanPath({ first, last, stride }: RunSpan, stepWidth: number): string {
  const pitch = Number(stride || 1n) * stepWidth;
  const [left, length] = [Number(first) * stepWidth, Number(last - first) * stepWidth];
  if (pitch < 4) return `M${left} 6h${length + Math.max(stepWidth, 1)}`;
  const bar = stepWidth >= 4 ? stepWidth - 1 : Math.max(stepWidth, 1.5);
  return Array.from({ length: Math.round(length / pitch) + 1 }, (_, run) => `M${left + run * pitch} 6h${bar}`).join("");
}

function Mark({ mark, x }: { mark: Timeline_Mark; x: number }) {
  const { firstStep, lastStep, hits, firstHit } = mark;
  const title = `${plural(hits, "hit")} at step ${firstStep}${lastStep > firstStep ? ` to ${lastStep}` : ""}`;
  const show = () => attempt(findHit(firstHit).then((hit) => hit && selectHit(hit)));
  return (
    <path class="mark" d={`M${x} 0l6 6-6 6-6-6z`} role="img" aria-label={title} onClick={show}>
      <title>{title}</title>
    </path>
  );
}

/** The step that is being aimed at, by the pointer or the arrow keys. The target goes there on release. */
function useGoal(step: number, last: number, stepAt: (clientX: number) => number) {
  const [goal, setGoal] = useState<number>();
  const aim = (at: number) => canTravel.value && setGoal(clamp(at, 0, last));
  const go = (at: number | undefined) => {
    if (at !== undefined) travel({ step: BigInt(clamp(at, 0, last)) });
    setGoal(undefined);
  };
  const pointer = {
    onPointerDown(event: PointerEvent) {
      if (event.button !== 0 || !(event.target as Element).closest(".mark, svg, .axis")?.matches("svg, .axis")) return;
      (event.currentTarget as Element).setPointerCapture(event.pointerId);
      aim(stepAt(event.clientX));
    },
    onPointerMove: ({ clientX, buttons }: PointerEvent) => buttons && goal !== undefined && aim(stepAt(clientX)),
    onPointerUp: ({ clientX }: PointerEvent) => goal !== undefined && go(stepAt(clientX)),
    onPointerCancel: () => setGoal(undefined),
  };
  const keyboard = {
    onKeyDown: handleKeys({
      ArrowLeft: () => aim((goal ?? step) - 1),
      ArrowRight: () => aim((goal ?? step) + 1),
      Home: () => aim(0),
    }),
    onKeyUp: () => go(goal),
  };
  return { goal, pointer, keyboard };
}

function Lanes({ id, step, planned }: { id: string; step: number; planned: number }) {
  const axis = useRef<HTMLDivElement>(null);
  const { width } = useSize(axis);
  const { data } = useQuery([id], (abort) => server.call("getTimeline", { target: id }, abort));
  const furthest = Math.max(step, ...(data?.spans.map(({ last }) => Number(last)) ?? []));
  const reached = Math.max(furthest + 1, archived.value ? planned : 0);
  const steps = Math.max(Math.min(roundUp(Math.max(reached, 10)), planned || Infinity), reached);
  const stepWidth = width / steps;
  const pitch = roundUp(steps / 10);
  const middle = (at: number | bigint) => (Number(at) + 0.5) * stepWidth;
  const { goal, pointer, keyboard } = useGoal(step, steps - 1, (clientX) =>
    Math.floor((clientX - axis.current!.getBoundingClientRect().left) / stepWidth),
  );
  const slider = {
    role: "slider",
    tabIndex: 0,
    "aria-label": "Step",
    "aria-valuenow": goal ?? step,
    "aria-valuemax": steps - 1,
  } as const;
  return (
    <footer class={canTravel.value ? "timeline movable" : "timeline"} aria-label="Timeline" {...pointer}>
      {roots.value.map((root) => (
        <div key={root} class="lane">
          <span class="cut">{root}</span>
          <svg role="group" aria-label={root}>
            <path class="track" d={`M0 6h${width}`} />
            <path
              class="runs"
              d={data?.spans.map((span) => (span.root === root ? spanPath(span, stepWidth) : "")).join("")}
            />
            <path class="now" d={`M${middle(step)} -1v14`} />
            {goal !== undefined && <path class="goal" d={`M${middle(goal)} -1v14`} />}
            {data?.marks.map(
              (mark, i) => mark.root === root && <Mark key={i} mark={mark} x={middle(mark.firstStep)} />,
            )}
          </svg>
        </div>
      ))}
      <div class="lane">
        <span>step</span>
        <div class="axis" ref={axis} {...(can("travel") && { ...slider, ...keyboard })}>
          {Array.from({ length: Math.ceil(steps / pitch) }, (_, i) => (
            <span key={i} style={{ left: middle(i * pitch) }}>
              {formatCount(i * pitch)}
            </span>
          ))}
          {goal !== undefined && (
            <span class="goal" style={{ left: middle(goal) }}>
              {formatCount(goal)}
            </span>
          )}
        </div>
      </div>
    </footer>
  );
}

/** A single run of a single root has no timeline worth the room. */
export function Timeline() {
  const { position, plannedSteps, end } = target.value ?? {};
  const step = Math.max(Number(position?.step ?? 0), archived.value ? 0 : Number(end?.steps ?? 0) - 1);
  const trivial = !roots.value.length || (roots.value.length < 2 && step === 0 && Number(plannedSteps) <= 1);
  if (!target.value || trivial || link.value === "refused") return null;
  return <Lanes key={targetId.value} id={targetId.value} step={step} planned={Number(plannedSteps)} />;
}
