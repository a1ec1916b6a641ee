// Draws curves and heat maps over the same axis of steps.
import { elide, markerPainter, parseColor } from "../draw";
import type { Pen } from "../draw";
import { digitsToTell, formatCount, formatNumber, roundUp } from "../format";
import type { Size } from "../graph/geometry";
import type { Palette } from "../state/theme";
import type { HeatRow } from "./heat";
import type { Sheet, Span } from "./sheet";

/** The room for labels, left of the steps. */
export const GUTTER = 170;
const LINE = 13;

export const xOf = (step: number, [first, end]: Span, width: number) =>
  GUTTER + ((step - first) / (end - first)) * (width - GUTTER);

export interface Curve {
  readonly sheet: Sheet;
  readonly row: number;
  readonly label: string;
  readonly color: string;
}

function prepare(pen: Pen, colors: Palette): void {
  pen.font = `11px ${colors.font}`;
  pen.textBaseline = "middle";
  pen.textAlign = "right";
  pen.fillStyle = colors.muted;
}

function clipToSteps(pen: Pen, { width, height }: Size): void {
  pen.beginPath();
  pen.rect(GUTTER, 0, width, height);
  pen.clip();
}

export function rangeOf(curves: readonly Curve[], least = -Infinity): [number, number] {
  const ends = curves.flatMap(({ sheet, row }) =>
    sheet.cells(row).flatMap((cell) => (cell ? [cell.low, cell.high] : [])),
  );
  const shown = ends.filter((end) => end > least);
  return [shown.reduce((a, b) => Math.min(a, b), Infinity), shown.reduce((a, b) => Math.max(a, b), -Infinity)];
}

/** Each curve is a band from its least to its greatest values, which is a line where a column is one step. */
export function paintCurves(pen: Pen, size: Size, span: Span, curves: readonly Curve[], log: boolean, colors: Palette) {
  const [top, bottom] = [18, size.height - 22];
  const [low, high] = rangeOf(curves, log ? 0 : -Infinity);
  const warp = (value: number) => (log ? Math.log(Math.max(value, low)) : value);
  const yOf = (value: number) =>
    bottom - (bottom - top) * (high > low ? (warp(value) - warp(low)) / (warp(high) - warp(low)) : 0.5);
  const ticks = (high > low ? [0, 0.5, 1] : high === low ? [0] : []).map((share) =>
    log ? low * (high / low) ** share : low + (high - low) * share,
  );
  pen.save();
  prepare(pen, colors);
  for (const tick of ticks) {
    pen.fillStyle = colors.muted;
    pen.fillText(formatNumber(tick, digitsToTell(ticks, 3)), GUTTER - 6, yOf(tick));
    pen.fillStyle = colors.line;
    pen.fillRect(GUTTER, Math.round(yOf(tick)), size.width, 1);
  }
  const pitch = roundUp(((span[1] - span[0]) * 70) / (size.width - GUTTER));
  pen.fillStyle = colors.muted;
  pen.textAlign = "center";
  for (let step = Math.ceil(span[0] / pitch) * pitch; step < span[1]; step += pitch) {
    const x = xOf(step + 0.5, span, size.width);
    if (x < size.width - 24) pen.fillText(formatCount(step), x, size.height - 8);
  }
  clipToSteps(pen, size);
  const mark = markerPainter(pen, size, colors);
  for (const { sheet, row, color } of curves.toReversed()) {
    const points = sheet.cells(row).flatMap((cell, column) => {
      const [first, end] = sheet.spanOf(column);
      return cell ? { ...cell, x: xOf((first + end) / 2, span, size.width) } : [];
    });
    const finite = points.filter((point) => !Number.isNaN(point.low));
    pen.beginPath();
    for (const point of finite) pen.lineTo(point.x, yOf(point.high));
    for (const point of finite.toReversed()) pen.lineTo(point.x + 0.01, yOf(point.low));
    Object.assign(pen, { fillStyle: `${color}50`, strokeStyle: color, lineJoin: "round", lineCap: "round" });
    pen.lineWidth = finite.length > 1 ? 1.25 : 5;
    pen.fill();
    pen.stroke();
    for (const { trouble, x } of points) if (trouble) mark(trouble, x, top + 6);
  }
  pen.restore();
}

/** Such as "model.layers.", where the names are too long to keep that. Half of them must have it. */
function commonPrefix(names: readonly string[]): string {
  const prefixes = [...(names[names.length >> 1] ?? "").matchAll(/[./:]/g)].map(({ input, index }) =>
    input.slice(0, index + 1),
  );
  const isCommon = (prefix: string) =>
    names.filter((name) => name.length > 24 && name.startsWith(prefix)).length > names.length / 2;
  return prefixes.findLast(isCommon) ?? "";
}

/** Where rows are too thin for a label each, those that stand out most get theirs first. */
function paintLabels(pen: Pen, sheet: Sheet, rows: readonly HeatRow[], pitch: number, colors: Palette): void {
  const taken: number[] = [];
  const byOddness = rows.map((row, i) => ({ ...row, i })).sort((a, b) => b.oddness - a.oddness);
  const odd = byOddness[rows.length >> 1]!.oddness + 0.4;
  const prefix = commonPrefix(sheet.names);
  for (const { series, oddness, i } of byOddness) {
    const y = Math.max(Math.min((i + 0.5) * pitch, rows.length * pitch - LINE / 2), LINE / 2);
    if (taken.some((other) => Math.abs(other - y) < LINE - 0.5)) continue;
    taken.push(y);
    pen.font = `${oddness > odd ? "bold " : ""}11px ${colors.font}`;
    pen.fillStyle = oddness > odd ? colors.nan : colors.muted;
    pen.fillText(elide(pen, sheet.names[series]!.replace(prefix, prefix && "…"), GUTTER - 16), GUTTER - 8, y);
    if (pitch < LINE) pen.fillRect(GUTTER - 5, (i + 0.5) * pitch - 0.5, 4, 1);
  }
}

export function paintMap(pen: Pen, size: Size, span: Span, sheet: Sheet, rows: readonly HeatRow[], colors: Palette) {
  if (!rows.length || !sheet.columns) return;
  const image = new ImageData(sheet.columns, rows.length);
  const [cold, neutral, warm] = [parseColor(colors.cold), parseColor(colors.neutral), parseColor(colors.warm)];
  rows.forEach(({ heats }, row) =>
    heats.forEach((heat, column) => {
      if (heat === undefined) return;
      const at = 4 * (row * sheet.columns + column);
      const goal =
        typeof heat === "number" ? (heat < 0 ? cold : warm) : parseColor(colors[heat === "still" ? "muted" : heat]);
      const amount = typeof heat === "number" ? Math.abs(heat) ** 1.5 : 1;
      for (let i = 0; i < 3; i++) image.data[at + i] = neutral[i]! + amount * (goal[i]! - neutral[i]!);
      image.data[at + 3] = 255;
    }),
  );
  const cells = Object.assign(document.createElement("canvas"), { width: image.width, height: image.height });
  cells.getContext("2d")!.putImageData(image, 0, 0);
  const left = xOf(sheet.first, span, size.width);
  pen.save();
  prepare(pen, colors);
  paintLabels(pen, sheet, rows, size.height / rows.length, colors);
  clipToSteps(pen, size);
  pen.imageSmoothingEnabled = false;
  pen.drawImage(cells, left, 0, xOf(sheet.first + sheet.columns * sheet.stride, span, size.width) - left, size.height);
  pen.restore();
}
