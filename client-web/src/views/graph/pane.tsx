// The graph with its toolbar and legend.
import { mix } from "../../draw";
import { formatCount, formatMoment } from "../../format";
import { HOTTEST_MIX } from "../../graph/paint";
import { METRICS } from "../../graph/survey";
import { isOutdated, roots, scene, shownTrees, surveys } from "../../state/graphs";
import { hasHealth, showsHealth } from "../../state/health";
import { shownMoment, showStep } from "../../state/moment";
import { metric, scale } from "../../state/marks";
import { address, changeAddress, live, target } from "../../state/session";
import { palette } from "../../state/theme";
import { Select } from "../controls";
import { GraphCanvas } from "./canvas";
import { Search } from "./search";

function Legend() {
  const surveyed = [...surveys.value.values()].some(({ values }) => values.size > 0);
  if (!surveyed || metric.value === "health") return null;
  const { card, warm } = palette.value;
  const { format } = METRICS[metric.value];
  return (
    <p class="legend">
      {format(scale.value.low)}
      <span class="ramp" style={{ background: `linear-gradient(90deg, ${card}, ${mix(card, warm, HOTTEST_MIX)})` }} />
      {format(scale.value.high)}
    </p>
  );
}

/** Which steps the graph's colours and shapes are of. Roots need not have run in the same one. */
function Caption() {
  const parts = shownTrees.value.flatMap((tree) => {
    const survey = surveys.value.get(tree);
    if (!survey?.values.size) return [];
    const root = roots.value.length > 1 ? `${tree.graph.root} ` : "";
    return `${root}step ${formatCount(survey.step)}${survey.hasOlder ? ", or earlier where it has yet to run" : ""}`;
  });
  const outdated = shownTrees.value.some((tree) => isOutdated(surveys.value.get(tree)));
  return (
    <p class="caption cut" aria-label="Colours" aria-busy={outdated}>
      {parts.length > 0 && `Colours: ${parts.join(" · ")}`}
    </p>
  );
}

function OtherMoment() {
  const at = shownMoment.value;
  if (!at || !live.value) return null;
  return (
    <p class="remark past" aria-label="Shown moment">
      Showing <b>{formatMoment(at.step, undefined, at.updated)}</b>
      {at.event > 0 && !at.updated && `, within its run${at.root ? ` of ${at.root}` : ""}`}. The target is elsewhere.{" "}
      <button class="link" onClick={() => showStep(undefined)}>
        Back to the target
      </button>
    </p>
  );
}

function Remarks() {
  const { notes = [], stop, end } = target.value ?? {};
  const message = stop?.message || end?.error;
  return (
    <>
      {message && <p class={stop && stop.reason !== "error" ? "remark warning" : "remark error"}>{message}</p>}
      {notes.length > 0 && (stop?.reason === "start" || !live.value || roots.value.length === 0) && (
        <ul class="remark notes muted" aria-label="Notes">
          {notes.map((note) => (
            <li key={note}>{note}</li>
          ))}
        </ul>
      )}
    </>
  );
}

export function GraphPane() {
  const rootOptions = roots.value.map((root) => [root, root] as const);
  return (
    <section class="graph" aria-label="Graph pane">
      <div class="toolbar">
        <Search />
        {roots.value.length > 1 && (
          <Select<string | undefined>
            label="Roots"
            options={[[undefined, "All roots"], ...rootOptions]}
            value={address.value.only}
            onChange={(only) => changeAddress({ only })}
          />
        )}
        <Select
          label="Colour"
          options={Object.keys(METRICS).map((name) => [name, `Colour: ${name}`])}
          value={metric.value}
          onChange={(color) => changeAddress({ color })}
        />
        {hasHealth.value && (
          <button
            class="small"
            aria-pressed={showsHealth.value}
            onClick={() => changeAddress({ health: showsHealth.value ? "off" : "on" })}
          >
            Health
          </button>
        )}
      </div>
      <OtherMoment />
      <Remarks />
      <div class="stage">
        {scene.value?.shapes.length ? (
          <GraphCanvas scene={scene.value} />
        ) : (
          <p class="placeholder">{live.value || roots.value.length ? "Waiting for the graph…" : "It has no graph."}</p>
        )}
        <Caption />
        <Legend />
      </div>
    </section>
  );
}
