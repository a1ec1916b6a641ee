// The target, its run controls and its position.
import { clamp, formatCount, formatFrame, plural } from "../format";
import { ResumeRequest_Mode as Mode, TravelRequest_Mode as TravelMode } from "../protocol";
import type { Target } from "../protocol";
import { readOnlyNotice, control, deleteTarget, stepCount } from "../state/actions";
import { studyDiff, studyPrecision } from "../state/findings";
import { jobName } from "../state/ranks";
import { selectPosition } from "../state/selection";
import { archived, can, gaps, isOnlooker, link, jobIsLive, readOnly, target } from "../state/session";
import { toggleTheme } from "../state/theme";
import { atLastStop, canPause, canStep, canTravel, continueOrPause, resume, travel } from "../state/moves";
import { Icon, IconButton, Menu } from "./controls";
import { NARROW_TYPES } from "./findings/precision";
import { Help } from "./help";
import { useKeys } from "./hooks";
import { Share } from "./share";
import { describeState } from "./state_name";
import { TargetPicker } from "./targets";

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
  const [icon, verb] = canPause.value
    ? (["pause", "Pause"] as const)
    : atLastStop.value
      ? (["again", "Restart"] as const)
      : (["play", "Continue"] as const);
  return (
    <div class="run" role="group" aria-label="Run control">
      <button class="primary" title="F8" disabled={!jobIsLive.value || readOnly.value} onClick={continueOrPause}>
        <Icon name={icon} />
        {verb}
      </button>
      {can("travel") && <TravelControls />}
      {STEPS.map(({ icon, label, mode, keys }) => (
        <IconButton
          key={label}
          {...{ icon, label }}
          keys={keys[0]}
          disabled={!canStep.value}
          onClick={() => resume(mode)}
        />
      ))}
      <input
        type="number"
        min={1}
        aria-label="Number of steps"
        title="Number of steps to run or go back"
        defaultValue={String(stepCount.peek())}
        onInput={({ currentTarget }) =>
          (stepCount.value = clamp(Math.round(currentTarget.valueAsNumber) || 1, 1, 1e15))
        }
        onBlur={({ currentTarget }) => (currentTarget.value = String(stepCount.peek()))}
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
              <span key={frame.node}>{formatFrame(frame)}</span>
            ))}
            {stop && position.updated && (
              <span>
                <i>after</i> <b>the update</b>
              </span>
            )}
            {stop && position.node && !position.updated && (
              <span>
                <i>{stop.after ? "after" : "before"}</i> <b>{position.node}</b>
              </span>
            )}
          </button>
        )
      )}
    </div>
  );
}

function JobMenu({ shown }: { shown: Target }) {
  if (readOnly.value || archived.value) return null;
  if (!jobIsLive.value) {
    const question = `Delete ${jobName(shown)}, with its hits, histories and kept tensors?`;
    return (
      <Menu label="Delete">
        <button onClick={() => confirm(question) && deleteTarget()}>Delete the target…</button>
      </Menu>
    );
  }
  return (
    <Menu label="Detach or kill">
      {atLastStop.value && <button onClick={() => resume(Mode.CONTINUE)}>Finish: let it end</button>}
      <button onClick={() => control("detach")}>Detach: let it run on alone</button>
      <button onClick={() => control("kill")}>Kill the target</button>
    </Menu>
  );
}

export function Header() {
  const shown = link.value === "refused" ? undefined : target.value;
  useKeys({ t: toggleTheme });
  return (
    <header>
      <div class="brand" title={shown?.notes.join("\n")}>
        <img src="icon.svg" alt="" />
        {shown ? <TargetPicker shown={shown} /> : <b>graphstep</b>}
      </div>
      {shown && (archived.value ? <StepChoice shown={shown} /> : <RunControls />)}
      {shown ? <Where shown={shown} /> : <span class="grow" />}
      {readOnly.value && (
        <span class="badge" title={readOnlyNotice.value}>
          {shown && !isOnlooker.value && `${shown.owner}'s · `}View only
        </span>
      )}
      <Studies />
      {shown && <JobMenu shown={shown} />}
      {link.value === "open" && <Share />}
      <IconButton icon="theme" label="Switch theme" keys="t" onClick={toggleTheme} />
      <Help />
    </header>
  );
}
