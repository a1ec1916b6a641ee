// How training has gone, from the target's health record.
import { useMemo, useRef } from "preact/hooks";
import { formatCount, formatTime } from "../../format";
import { GUTTER } from "../../health/paint";
import type { Span } from "../../health/sheet";
import { roots } from "../../state/graphs";
import { MOST_RANKS, comparedRuns, fetchHealth, otherRuns, zoomTo, zoomedSpan } from "../../state/health";
import { useQuery } from "../../state/query";
import { address, changeAddress, ranks, running } from "../../state/session";
import { IconButton, Select } from "../controls";
import { useSize } from "../hooks";
import { Curves } from "./curves";
import { Layers } from "./layers";

function Against() {
  const count = ranks.value.length;
  const options = [
    [undefined, "Compare with…"] as const,
    ...(count > 1 ? [["ranks", count > MOST_RANKS ? `${MOST_RANKS} of its ranks` : "All ranks"] as const] : []),
    ...otherRuns.value.map(({ id, name, started }) => [id, `${name}, ${formatTime(started)}`] as const).reverse(),
  ];
  if (options.length < 2) return null;
  return (
    <Select<string | undefined>
      label="Compare with"
      options={options}
      value={address.value.against}
      onChange={(against) => changeAddress({ against })}
    />
  );
}

export function HealthPane() {
  const pane = useRef<HTMLElement>(null);
  // A column gets a pixel at least, so that none is lost in the drawing.
  const columns = Math.max(32, Math.min(useSize(pane).width - GUTTER - 20, 640) & ~31);
  const { curve, map, steps } = address.value;
  const runs = comparedRuns.value;
  const revisions = running.value ? [] : runs.map(({ healthRevision }) => healthRevision);
  const { data, error, outdated } = useQuery(
    [runs.map(({ id }) => id), curve, map, steps, columns, revisions],
    (abort) => fetchHealth(columns, abort),
  );
  const view = outdated ? undefined : data;
  const [first = 0, end = 1] = zoomedSpan.value ?? view?.whole ?? [];
  const span = useMemo((): Span => [first, end], [first, end]);
  return (
    <section class={view?.maps.length ? "health tall" : "health"} aria-label="Health" ref={pane}>
      <div class="row">
        <h2>Health</h2>
        <span class="cut grow muted">
          {view && `steps ${formatCount(first)}–${formatCount(end - 1)}`}{" "}
          {steps ? (
            <button class="link" onClick={() => zoomTo(undefined)}>
              Show all
            </button>
          ) : (
            view && "· drag to zoom"
          )}
        </span>
        <Against />
        {roots.value.length > 0 && (
          <IconButton icon="close" label="Close Health" onClick={() => changeAddress({ health: "off" })} />
        )}
      </div>
      {error && <p class="error">{error}</p>}
      {!!view?.curves.length && <Curves {...{ view, span }} />}
      {!!view?.maps.length && <Layers {...{ view, span }} />}
    </section>
  );
}
