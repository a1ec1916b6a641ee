// The graph with its toolbar and legend.
import { mix } from "../../draw";
import { HOTTEST_MIX } from "../../graph/paint";
import { METRICS } from "../../graph/survey";
import { roots, scene, surveys } from "../../state/graphs";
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
      </div>
      <Remarks />
      <div class="stage">
        {scene.value?.shapes.length ? (
          <GraphCanvas scene={scene.value} />
        ) : (
          <p class="placeholder">{live.value || roots.value.length ? "Waiting for the graph…" : "It has no graph."}</p>
        )}
        <Legend />
      </div>
    </section>
  );
}
