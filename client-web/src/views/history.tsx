// Pinned tensors, plotted over steps.
import { useEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { drawGlyph } from "../draw";
import { digitsToTell, formatCount, formatNumber, formatRange } from "../format";
import type { HistoryPoint, Pin } from "../protocol";
import { choosePlot, isPlotted, plotChoice, showPlot, unpin } from "../state/actions";
import { roots, treeOf } from "../state/graphs";
import { shownMoment } from "../state/moment";
import { useQuery } from "../state/query";
import { selectValue } from "../state/selection";
import { pins, readOnly, server, target } from "../state/session";
import { palette } from "../state/theme";
import type { Palette } from "../state/theme";
import { IconButton, Select } from "./controls";
import { useSize } from "./hooks";

const QUANTITIES = ["mean", "rms", "absmax", "min", "max", "std", "zeros"] as const;
type Quantity = (typeof QUANTITIES)[number];

const MAX_POINTS = 400;
const NO_POINTS: readonly HistoryPoint[] = [];

/** Steps, each point's highs and lows, and a series that is set where there were non-finite elements. */
function columns(points: readonly HistoryPoint[], quantity: Quantity, log: boolean): uPlot.AlignedData {
  const plottable = (value = NaN) => (Number.isFinite(value) && (!log || value > 0) ? value : null);
  return [
    points.map(({ firstStep }) => Number(firstStep)),
    points.map((point) => plottable(point[quantity]?.high)),
    points.map((point) => plottable(point[quantity]?.low)),
    points.map(({ nonfinite }) => (nonfinite ? 1 : null)),
  ];
}

function options(colors: Palette, log: boolean, onHover: (point: number | undefined) => void) {
  const axis = { stroke: colors.muted, font: `10px ${colors.font}`, ticks: { show: false }, gap: 3 };
  const grid = { stroke: colors.line, width: 1 };
  const line = { stroke: colors.accent, width: 1 };
  const markNonfinite = (plot: uPlot) => {
    plot.ctx.save();
    plot.data[0].forEach((step, i) => {
      if (!plot.data[3]![i]) return;
      const radius = 4 * devicePixelRatio;
      drawGlyph(plot.ctx, "nan", plot.valToPos(step, "x", true), plot.bbox.top, radius, colors.nan);
    });
    plot.ctx.restore();
  };
  const labels = (ticks: (number | null)[]) => {
    const digits = digitsToTell(
      ticks.map((tick) => tick ?? NaN),
      3,
    );
    return ticks.map((tick) => (tick === null ? "" : formatNumber(tick, digits)));
  };
  const widthFor = (texts: string[] | null) => Math.max(46, ...(texts ?? []).map((text) => 6 * text.length + 6));
  return {
    padding: [8, 14, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false } },
    scales: { x: { time: false }, y: { distr: log ? 3 : 1 } },
    axes: [
      {
        ...axis,
        size: 18,
        grid: { show: false },
        incrs: [...Array(30).keys()].map((i) => [1, 2, 5][i % 3]! * 10 ** Math.floor(i / 3)),
      },
      {
        ...axis,
        size: (_, texts) => widthFor(texts),
        space: 22,
        grid: log ? { show: false } : grid,
        values: (_, ticks) => labels(ticks),
      },
    ],
    series: [{}, line, line, { show: false }],
    bands: [{ series: [1, 2], fill: `${colors.accent}60` }],
    hooks: { draw: [markNonfinite], setCursor: [(plot) => onHover(plot.cursor.idx ?? undefined)] },
  } satisfies Partial<uPlot.Options>;
}

function Plot({ pin }: { pin: Pin }) {
  const tree = treeOf(pin.root);
  const value = tree?.graph.findValue(pin.tensor) ?? -1;
  const { quantity: chosen, log } = plotChoice(pin);
  const usual = tree?.graph.values[value]?.kind === "gradient" ? "rms" : "mean";
  const quantity = QUANTITIES.find((name) => name === chosen) ?? usual;
  const [hovered, setHovered] = useState<number>();
  const history = useQuery([pin.id], (abort) =>
    server.call("getHistory", { pin: pin.id, maxPoints: MAX_POINTS }, abort),
  );
  const points = history.data?.points ?? NO_POINTS;

  const holder = useRef<HTMLDivElement>(null);
  const size = useSize(holder);
  const colors = palette.value;
  const [plot, setPlot] = useState<uPlot>();
  useEffect(() => {
    const made = new uPlot({ ...options(colors, log, setHovered), ...size }, [[], [], [], []], holder.current!);
    setPlot(made);
    return () => made.destroy();
  }, [colors, log, size]);
  useEffect(() => plot?.setData(columns(points, quantity, log)), [plot, points, quantity, log]);

  // The plot has the target's future too, once it has gone back. The number is that of the step that is shown.
  const step = shownMoment.value?.step ?? target.value?.stop?.position?.step;
  const shown = points.findLast(({ firstStep }) => step === undefined || firstStep <= step) ?? points[0];
  const point = points[hovered ?? -1] ?? shown;
  const { low = NaN, high = NaN } = point?.[quantity] ?? {};
  return (
    <figure class={points.length ? "plot drawn" : "plot"} aria-label={`History of ${pin.tensor}`}>
      <figcaption class="row">
        <button
          class="link cut"
          title={`${pin.root}:${pin.tensor}`}
          onClick={() => tree && value >= 0 && selectValue(tree, value, true)}
        >
          {pin.tensor}
        </button>
        <span class="grow" />
        <Select
          label="Quantity"
          options={QUANTITIES.map((name) => [name, name])}
          value={quantity}
          onChange={(next) => choosePlot(pin, next, log)}
        />
        <button
          class="quiet"
          aria-pressed={log}
          title="Logarithmic scale"
          onClick={() => choosePlot(pin, quantity, !log)}
        >
          log
        </button>
        <IconButton icon="close" label="Hide the plot" onClick={() => showPlot(pin, false)} />
      </figcaption>
      <output class="cut">
        {point ? (
          <>
            {Number.isNaN(high) ? "not finite" : formatRange(low, high, 4)}{" "}
            <i>
              {point.firstStep < point.lastStep ? `in steps ${formatCount(point.firstStep)}–` : "at step "}
              {formatCount(point.lastStep)}
              {roots.value.length > 1 && ` of ${pin.root}`}
            </i>
          </>
        ) : (
          <i>{history.error ?? "Recording starts with its next value."}</i>
        )}
      </output>
      <div class="chart" ref={holder} />
    </figure>
  );
}

function HiddenPlot({ pin }: { pin: Pin }) {
  return (
    <li class="row">
      <b class="cut">{pin.tensor}</b>
      <button class="link" onClick={() => showPlot(pin, true)}>
        Show
      </button>
      {!readOnly.value && (
        <button class="link" onClick={() => unpin(pin)}>
          Unpin and delete its history
        </button>
      )}
    </li>
  );
}

export function History() {
  const [plotted, hidden] = [pins.value.filter(isPlotted), pins.value.filter((pin) => !isPlotted(pin))];
  return (
    <>
      {plotted.length > 0 && (
        <section class="history" aria-label="History">
          {plotted.map((pin) => (
            <Plot key={String(pin.id)} pin={pin} />
          ))}
        </section>
      )}
      {hidden.length > 0 && (
        <ul class="hidden-plots row wrap" aria-label="Hidden plots">
          <li class="muted">Hidden:</li>
          {hidden.map((pin) => (
            <HiddenPlot key={String(pin.id)} pin={pin} />
          ))}
        </ul>
      )}
    </>
  );
}
