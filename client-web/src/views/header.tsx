// The target, its run controls and its position.
import { clamp, formatCount, formatFrame, plural } from "../format";
import { ResumeRequest_Mode as Mode, TravelRequest_Mode as TravelMode } from "../protocol";
import type { Target } from "../protocol";
import { READ_ONLY_NOTICE, continueOrPause, control, resume, stepCount } from "../state/actions";
import { studyDiff, studyPrecision } from "../state/findings";
import { jobName } from "../state/ranks";
import { selectPosition } from "../state/selection";
import {
  address,
  archived,
  can,
  gaps,
  link,
  live,
  readOnly,
  running,
  steerable,
  target,
  targets,
} from "../state/session";
import { toggleTheme } from "../state/theme";
import { canTravel, travel } from "../state/travel";
import { Icon, IconButton, Menu, Select } from "./controls";
import { NARROW_TYPES } from "./findings/precision";
import { Help } from "./help";
import { useKeys } from "./hooks";
import { describeState } from "./state_name";

const STEPS = [
  { icon: "over", label: "Step over", mode: Mode.OVER, keys: ["F10", "Ctrl+'"] },
  { icon: "into", label: "Step into", mode: Mode.INTO, keys: ["F11", "Ctrl+;"] },
  { icon: "out", label: "Step out", mode: Mode.OUT, keys: ["Shift+F11", "Ctrl+:"] },
  { icon: "root", label: "Next root", mode: Mode.ROOT, keys: ["F9"] },
  { icon: "steps", label: "Run steps", mode: Mode.STEPS, keys: ["Shift+F9"] },
] as const;

const TRAVELS = [
  { icon: "hit", label: "Previous hit", mode: TravelMode.HIT, keys: "Shift+F8" },
  { icon: "rewind", label: "Go back steps", mode: TravelMode.BACK_STEPS, keys: "Ctrl+F9" },
  { icon: "back", label: "Step back", mode: TravelMode.BACK, keys: "Shift+F10" },
] as const;

function TravelControls() {
  const go = (mode: TravelMode) => travel({ mode, step: BigInt(stepCount.value) });
  useKeys(Object.fromEntries(TRAVELS.map(({ keys, mode }) => [keys, () => go(mode)])));
  return (
    <>
      {TRAVELS.map(({ icon, label, mode, keys }) => (
        <IconButton key={label} {...{ icon, label, keys }} disabled={!canTravel.value} onClick={() => go(mode)} />
      ))}
      <hr />
    </>
  );
}

function Studies() {
  if (readOnly.value || (!can("precision") && !can("diff"))) return null;
  return (
    <Menu label="Study" text="Study">
      {can("precision") &&
        NARROW_TYPES.map((dtype) => (
          <button key={dtype} onClick={() => studyPrecision({ dtype })}>
            Precision in {dtype}
          </button>
        ))}
      {can("diff") && <button onClick={() => studyDiff({})}>Diff against the reference</button>}
    </Menu>
  );
}

function RunControls() {
  useKeys({
    F8: continueOrPause,
    "Ctrl+\\": continueOrPause,
    c: selectPosition,
    ...Object.fromEntries(STEPS.flatMap(({ keys, mode }) => keys.map((key) => [key, () => resume(mode)]))),
  });
  return (
    <div class="run" role="group" aria-label="Run control">
      <button class="primary" title="F8" disabled={!live.value || readOnly.value} onClick={continueOrPause}>
        <Icon name={running.value ? "pause" : "play"} />
        {running.value ? "Pause" : "Continue"}
      </button>
      {can("travel") && <TravelControls />}
      {STEPS.map(({ icon, label, mode, keys }) => (
        <IconButton
          key={label}
          {...{ icon, label }}
          keys={keys[0]}
          disabled={!steerable.value}
          onClick={() => resume(mode)}
        />
      ))}
      <input
        type="number"
        min={1}
        aria-label="Number of steps"
        title="Number of steps to run or go back"
        value={stepCount.value}
        onChange={({ currentTarget }) =>
          (stepCount.value = clamp(Math.round(currentTarget.valueAsNumber) || 1, 1, 1e15))
        }
        onKeyUp={({ key }) => key === "Enter" && resume(Mode.STEPS)}
      />
    </div>
  );
}

function StepChoice({ shown: { position, plannedSteps } }: { shown: Target }) {
  return (
    <label class="run axis-picker">
      <i>Show step</i>
      <input
        type="number"
        min={0}
        max={Number(plannedSteps) - 1}
        disabled={!canTravel.value}
        value={String(position?.step ?? "")}
        onChange={({ currentTarget: { valueAsNumber: step } }) =>
          step >= 0 && travel({ step: BigInt(Math.round(step)) })
        }
      />
    </label>
  );
}

function Where({ shown }: { shown: Target }) {
  const { stop, end, plannedSteps } = shown;
  const position = stop?.position ?? shown.position;
  const state = describeState(shown);
  return (
    <div class="where">
      <span class={`state ${state.toLowerCase()}`} role="status">
        {state}
      </span>
      {gaps.value.length > 0 && <span class="badge unchecked">{gaps.value.length} unchecked</span>}
      {end && !archived.value ? (
        <span class="muted">after {plural(end.steps, "step")}</span>
      ) : (
        position && (
          <button class="position" title="Show the current node (c)" onClick={selectPosition}>
            {shown.member && (
              <span>
                rank <b>{shown.member.rank}</b>
              </span>
            )}
            <span>
              step <b>{formatCount(position.step)}</b>
              {plannedSteps > 1 && <i> of {formatCount(plannedSteps)}</i>}
            </span>
            <span>
              <b>{position.root}</b>
              {position.run !== position.step && <i> run {formatCount(position.run)}</i>}
            </span>
            {position.phase && stop && <span>{position.phase}</span>}
            {position.frames.map((frame) => (
              <span key={frame.node} class="cut">
                {formatFrame(frame)}
              </span>
            ))}
            {stop && position.node && (
              <span class="cut">
                <i>{stop.after ? "after" : "before"}</i> <b>{position.node}</b>
              </span>
            )}
          </button>
        )
      )}
    </div>
  );
}

/** A job is listed once, as its shown or first rank. */
function TargetChoice({ shown }: { shown: Target }) {
  const jobs = new Map<string, Target>();
  for (const each of targets.value) {
    const job = each.member?.job ?? each.id;
    if (each === shown || !jobs.has(job)) jobs.set(job, each);
  }
  if (jobs.size === 1) return <b class="target cut">{jobName(shown)}</b>;
  return (
    <Select
      label="Target"
      options={[...jobs.values()].map((each) => [each.id, `${jobName(each)} (${describeState(each).toLowerCase()})`])}
      value={shown.id}
      onChange={(id) => (address.value = { token: address.value.token, target: id })}
    />
  );
}

export function Header() {
  const shown = link.value === "refused" ? undefined : target.value;
  useKeys({ t: toggleTheme });
  return (
    <header>
      <div class="brand" title={shown?.notes.join("\n")}>
        <img src="icon.svg" alt="" />
        {shown ? <TargetChoice shown={shown} /> : <b>graphstep</b>}
      </div>
      {shown && (archived.value ? <StepChoice shown={shown} /> : <RunControls />)}
      {shown ? <Where shown={shown} /> : <span class="grow" />}
      {readOnly.value && (
        <span class="badge" title={READ_ONLY_NOTICE}>
          View only
        </span>
      )}
      <Studies />
      {live.value && !readOnly.value && (
        <Menu label="Detach or kill">
          <button onClick={() => control("detach")}>Detach: let it run on alone</button>
          <button onClick={() => control("kill")}>Kill the target</button>
        </Menu>
      )}
      <IconButton icon="theme" label="Switch theme" keys="t" onClick={toggleTheme} />
      <Help />
    </header>
  );
}
