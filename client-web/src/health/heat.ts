// How much each cell of a sheet stands out.
import { clamp } from "../format";
import type { Nonfinite } from "../draw";
import type { Cell, Sheet } from "./sheet";

/** From -1, far below what is usual, to 1; or what is wrong with it. "still" is a zero, or a missing gradient. */
export type Heat = number | Nonfinite | "still" | undefined;

export interface HeatRow {
  readonly series: number;
  readonly heats: readonly Heat[];
  readonly oddness: number;
}

/** What a cell is held against: the median of all series, that of its own, or the same cell of another run. */
export type Basis = "all" | "own" | Sheet;

/** The factor that gets the strongest colour. */
export const reachOf = (basis: Basis) => (basis === "all" ? 1000 : basis === "own" ? 100 : 2);
export const isShare = (kind: string) => kind.endsWith("share");

/** Of those that are above zero; or 0. */
function median(values: readonly number[]): number {
  const sorted = new Float32Array(values.filter((value) => value > 0)).sort();
  return sorted[sorted.length >> 1] ?? 0;
}

/** A cell shows whichever of its extremes lies further out. */
function heatOf({ low, high }: Cell, usual: Pick<Cell, "low" | "high">, reach: number): Heat {
  const below = low > 0 && usual.low > 0 ? Math.log(low / usual.low) : 0;
  const above = Math.log(high / usual.high);
  return clamp((Math.abs(below) > Math.abs(above) ? below : above) / Math.log(reach), -1, 1) || 0;
}

/** A sample stands for the steps up to the next. */
function hold(heats: Heat[]): void {
  const last = heats.findLastIndex((heat) => heat !== undefined);
  for (let column = 1; column < last; column++) heats[column] ??= heats[column - 1];
}

/** Being far out throughout, or at the end, counts for more than a peak. */
function oddnessOf(heats: readonly Heat[]): number {
  let [sum, count, peak, last] = [0, 0, 0, 0];
  for (const heat of heats) {
    if (heat === undefined) continue;
    last = typeof heat === "number" ? Math.abs(heat) : 1;
    peak = Math.max(peak, heat === "nan" ? 4 : last);
    sum += last;
    count++;
  }
  return Math.max(sum / (count || 1), last) + peak / 4;
}

export function heatRows(sheet: Sheet, basis: Basis): HeatRow[] {
  const rows = sheet.names.map((_, row) => sheet.cells(row));
  const medians = rows.map((cells) => median(cells.map((cell) => cell?.high ?? 0)));
  const overall = median(medians);
  const isSampled = sheet.kind !== "gradient_norm";
  const hasAny = Array.from({ length: sheet.columns }, (_, column) => rows.some((cells) => cells[column]));
  return rows.map((cells, series) => {
    const partner = typeof basis === "string" ? -1 : basis.names.indexOf(sheet.names[series]!);
    const level = basis === "own" ? medians[series]! : overall;
    const heats = cells.map((cell, column): Heat => {
      if (!cell) return !isSampled && hasAny[column] ? "still" : undefined;
      if (cell.trouble) return cell.trouble;
      if (typeof basis === "string" && isShare(sheet.kind)) return cell.high;
      if (typeof basis === "string")
        return cell.high ? heatOf(cell, { low: level, high: level }, reachOf(basis)) : "still";
      const other = String(basis.spanOf(column)) === String(sheet.spanOf(column)) && basis.cell(partner, column);
      return other ? heatOf(cell, other, reachOf(basis)) : undefined;
    });
    if (isSampled) hold(heats);
    return { series, heats, oddness: oddnessOf(heats) };
  });
}
