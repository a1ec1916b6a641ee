// A tensor's range in the runs that led up to a fault: a bar for each run, from its least to its greatest.
import { countNonfinite, formatCount, formatRange } from "../../format";
import type { RunUp, RunUp_Point } from "../../protocol";
import { Path } from "../controls";

const HEIGHT = 30;
const PITCH = 6;

/** Magnitudes that span more than this are drawn by their logarithm. */
const LINEAR_SPAN = 100;

const formatEnds = ({ summary }: RunUp_Point) =>
  !summary || Number.isNaN(summary.min) ? "not finite" : formatRange(summary.min, summary.max);

/** Keeps signs and zero. On a logarithmic scale, the least magnitude stands a quarter of the height off zero. */
function scaleOf(points: readonly RunUp_Point[]) {
  const ends = points.flatMap(({ summary }) => (summary ? [summary.min, summary.max] : [])).filter(Number.isFinite);
  const powers = ends.filter(Boolean).map((value) => Math.log10(Math.abs(value)));
  const [least, span] = [Math.min(...powers), Math.max(...powers) - Math.min(...powers)];
  const isLog = span > Math.log10(LINEAR_SPAN);
  const level = (value: number) =>
    isLog && value ? Math.sign(value) * (Math.log10(Math.abs(value)) - least + span / 3) : value;
  const [low, high] = [Math.min(0, ...ends.map(level)), Math.max(0, ...ends.map(level))];
  return { isLog, y: (value: number) => 2 + (HEIGHT - 4) * (high > low ? (high - level(value)) / (high - low) : 0.5) };
}

function formatPoint(point: RunUp_Point): string {
  const bad = point.summary ? countNonfinite(point.summary) : 0;
  const run = point.run === point.step ? "" : ` run ${formatCount(point.run)}`;
  const rest = bad && bad < point.summary!.count ? `, ${formatCount(bad)} not finite` : "";
  return `step ${formatCount(point.step)}${run}: ${formatEnds(point)}${rest}`;
}

function Bars({ points }: { points: readonly RunUp_Point[] }) {
  const { y } = scaleOf(points);
  const width = PITCH * points.length;
  return (
    <svg width={width} height={HEIGHT} aria-hidden="true">
      <path class="zero" d={`M0 ${y(0)}h${width}`} />
      {points.map((point, i) => {
        const { min = NaN, max = NaN } = point.summary ?? {};
        const [top, bottom] = Number.isFinite(min) ? [y(max) - 1, y(min) + 1] : [0, HEIGHT];
        const bad = point.summary && countNonfinite(point.summary) > 0;
        return (
          <path key={i} class={bad ? "bad" : undefined} d={`M${PITCH * (i + 0.5)} ${top}V${bottom}`}>
            <title>{formatPoint(point)}</title>
          </path>
        );
      })}
    </svg>
  );
}

export function RunUpChart({ runUp: { tensor, points } }: { runUp: RunUp }) {
  if (points.length === 0) return null;
  const ends = new Set([points[0]!, points.at(-1)!]);
  return (
    <figure class="run-up" aria-label={`Run-up of ${tensor}`}>
      <figcaption class="row">
        <b class="unbroken">Run-up</b> <Path class="muted" name={tensor} />
        {scaleOf(points).isLog && <i class="unbroken">log scale</i>}
      </figcaption>
      <div class="row wrap">
        <Bars points={points} />
        <div>
          {[...ends].map((point, i) => (
            <p key={i}>{formatPoint(point)}</p>
          ))}
        </div>
      </div>
    </figure>
  );
}
