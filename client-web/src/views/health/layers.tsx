// The heat map of layers by steps.
import { useCallback, useMemo, useRef, useState } from "preact/hooks";
import type { Pen } from "../../draw";
import { clamp } from "../../format";
import { heatRows, isShare, reachOf } from "../../health/heat";
import { paintMap } from "../../health/paint";
import { MAPS, titleOf } from "../../health/sheet";
import type { Span } from "../../health/sheet";
import { goToLayer } from "../../state/health";
import type { HealthView } from "../../state/health";
import { changeAddress } from "../../state/session";
import { palette } from "../../state/theme";
import { Select } from "../controls";
import { useSize } from "../hooks";
import { Surface } from "./surface";

const TALLEST_ROW = 26;
const BASES = { other: "against the other run", all: "against all layers", own: "against its own median" } as const;

export function Layers({ view, span }: { view: HealthView; span: Span }) {
  const holder = useRef<HTMLDivElement>(null);
  const room = useSize(holder);
  const [sheet, other] = [view.maps[0]!, view.maps[1]];
  const [chosen, setChosen] = useState<keyof typeof BASES>("other");
  const [filter, setFilter] = useState("");
  const [hovered, setHovered] = useState<{ step: number; y: number }>();
  const pairs = !!other && other.stride === sheet.stride && other.columns > 0;
  const basis = chosen !== "other" ? chosen : pairs ? other : "all";
  const all = useMemo(() => heatRows(sheet, basis), [sheet, basis]);
  const rows = useMemo(() => all.filter(({ series }) => sheet.names[series]!.includes(filter)), [all, sheet, filter]);
  const size = useMemo(
    () => ({ width: room.width, height: Math.floor(clamp(room.height, rows.length, rows.length * TALLEST_ROW)) }),
    [room, rows.length],
  );
  const colors = palette.value;
  const paint = useCallback(
    (pen: Pen) => paintMap(pen, size, span, sheet, rows, colors),
    [size, span, sheet, rows, colors],
  );

  /** A sampled kind gives its latest sample. */
  const cellAt = ({ step, y }: { step: number; y: number }) => {
    const row = rows[Math.floor((y / size.height) * rows.length)]?.series;
    if (row === undefined) return undefined;
    const sampled = sheet.kind === "gradient_norm" ? -1 : sheet.latest(row, step);
    return { row, column: sampled < 0 ? sheet.columnOf(step) : sampled };
  };
  const onClick = (step: number, y: number) => {
    const cell = cellAt({ step, y });
    if (!cell) return;
    const [first, end] = sheet.spanOf(cell.column);
    goToLayer(sheet.kind, sheet.names[cell.row]!, clamp(step, first, end - 1));
  };
  const cell = hovered && cellAt(hovered);
  const isLinear = isShare(sheet.kind) && typeof basis === "string";
  const ramp = `linear-gradient(90deg, ${isLinear ? "" : `${colors.cold}, `}${colors.neutral}, ${colors.warm})`;
  return (
    <>
      <div class="row readings">
        <Select
          label="Heat map"
          options={view.kinds.filter((kind) => MAPS.includes(kind)).map((kind) => [kind, titleOf(kind)])}
          value={sheet.kind}
          onChange={(map) => changeAddress({ map })}
        />
        {(pairs || !isShare(sheet.kind)) && (
          <Select
            label="Colours of the heat map"
            options={(Object.entries(BASES) as [keyof typeof BASES, string][]).slice(pairs ? 0 : 1)}
            value={typeof basis === "string" ? basis : "other"}
            onChange={setChosen}
          />
        )}
        <input
          aria-label="Filter layers"
          placeholder="Filter"
          value={filter}
          onInput={(event) => setFilter(event.currentTarget.value)}
        />
        {cell ? (
          <output class="cut grow" aria-label="Layer">
            <b>{sheet.names[cell.row]}</b> {sheet.describe(cell.row, cell.column)}
          </output>
        ) : (
          <span class="row cut grow muted">
            {isLinear ? "0" : `÷${reachOf(basis)}`}
            <span class="ramp" style={{ background: ramp }} />
            {isLinear ? "100%" : `×${reachOf(basis)}`}
            {!isLinear && <span class="key still">zero or none</span>}
            <span class="key">NaN or Inf</span>
          </span>
        )}
      </div>
      <div class="layers" ref={holder}>
        <Surface
          label="Layers by steps"
          whole={view.whole}
          onHover={(step, y) => setHovered(step === undefined ? undefined : { step, y })}
          {...{ size, span, paint, onClick }}
        />
      </div>
    </>
  );
}
