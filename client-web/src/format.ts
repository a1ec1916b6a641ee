// Numbers, shapes and summaries as people read them.
import type { Frame, SourceLine, Summary } from "./protocol";

const grouped = new Intl.NumberFormat("en-US");

export function formatCount(count: number | bigint): string {
  return grouped.format(count);
}

export function plural(count: number | bigint, noun: string): string {
  return `${formatCount(count)} ${noun}${Number(count) === 1 ? "" : "s"}`;
}

export function formatNumber(value: number | bigint, digits = 4): string {
  if (typeof value === "bigint") return String(value);
  if (Number.isNaN(value)) return "NaN";
  if (!Number.isFinite(value)) return value > 0 ? "+Inf" : "-Inf";
  const size = Math.abs(value);
  const written = 10 ** Math.max(6, digits - 1);
  if (Number.isInteger(value) && size < written) return String(value);
  if (size >= written || size < 1e-3) return value.toExponential(digits - 1).replace(/\.?0*e\+?/, "e");
  return String(size >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits)));
}

/** The fewest digits, from `least` up, with which numbers that differ do not look the same. */
export function digitsToTell(values: ArrayLike<number>, least = 4, most = 17): number {
  const sorted = Float64Array.from(values).filter(Number.isFinite).sort();
  let digits = least;
  const lookAlike = (value: number, i: number) =>
    value > (sorted[i - 1] ?? value) && formatNumber(value, digits) === formatNumber(sorted[i - 1]!, digits);
  while (digits < most && sorted.some(lookAlike)) digits++;
  return digits;
}

export function formatApart(a: number, b: number, least = 4): [string, string] {
  const digits = digitsToTell([a, b], least);
  return [formatNumber(a, digits), formatNumber(b, digits)];
}

/** Such as "0 … 1.5", or one number if the ends are equal. */
export function formatRange(low: number, high: number, least = 3): string {
  return low < high ? formatApart(low, high, least).join(" … ") : formatNumber(high, Math.max(least, 6));
}

/** An element, with the fewest digits that give it back. Narrower types are written as float32 is. */
export function formatElement(value: number | bigint, dtype: string): string {
  if (typeof value === "bigint" || dtype.includes("int")) return String(value);
  const read = dtype === "float64" ? Number : (text: string) => Math.fround(Number(text));
  let digits = 7;
  while (Number.isFinite(value) && digits < 17 && read(formatNumber(value, digits)) !== value) digits++;
  return formatNumber(value, digits);
}

/** The number that is `fraction` of the way between two, whose difference may be too large for a double. */
export function between(low: number, high: number, fraction: number): number {
  return (1 - fraction) * low + fraction * high;
}

export function formatMoment(step: number | bigint, iteration?: number | bigint, updated = false): string {
  const within = iteration === undefined ? "" : `, iteration ${iteration}`;
  return `step ${formatCount(step)}${within}${updated ? ", after the update" : ""}`;
}

/** Never rounds "some" to 0% or "nearly all" to 100%. */
export function formatPercent(fraction: number): string {
  if (fraction > 0 && fraction < 0.001) return "<0.1%";
  if (fraction < 1 && fraction > 0.999) return ">99.9%";
  return `${Number((100 * fraction).toFixed(1))}%`;
}

/** A study's error, which is relative to the largest magnitude. */
export function formatError(error: number): string {
  return Number.isFinite(error) ? `${formatNumber(100 * error, 3)}%` : "∞";
}

/** Empty if the tensors are identical, or cannot be compared. */
export function formatSimilarity(similarity?: { cosine: number; rmsError: number }): string {
  if (!similarity?.rmsError || !Number.isFinite(similarity.rmsError)) return "";
  return `cosine ${similarity.cosine.toFixed(4)}, SQNR ${(-20 * Math.log10(similarity.rmsError)).toFixed(1)} dB`;
}

/** Takes NaN and the infinities as Python and this page write them. */
export function parseNumber(typed: string): number | undefined {
  const text = typed
    .trim()
    .replace("−", "-")
    .replace(/inf(inity)?$/i, "Infinity");
  if (/^nan$/i.test(text)) return NaN;
  return text && !Number.isNaN(Number(text)) ? Number(text) : undefined;
}

/** A whole number that a double cannot hold, as the one element of a tensor of 64-bit integers. */
export function parseLargeInteger(typed: string) {
  const digits = /^([+-]?\d+)(\.0*)?$/.exec(typed.trim().replace("−", "-"))?.[1];
  if (!digits || Number.isSafeInteger(Number(digits))) return undefined;
  const value = BigInt(digits);
  const dtype = BigInt.asIntN(64, value) === value ? "int64" : BigInt.asUintN(64, value) === value && "uint64";
  return dtype ? { dtype, shape: [], data: new Uint8Array(BigInt64Array.of(value).buffer) } : undefined;
}

export function formatSeconds(seconds: number): string {
  if (seconds >= 1) return `${formatNumber(seconds, 3)} s`;
  return seconds >= 1e-3 ? `${formatNumber(seconds * 1e3, 3)} ms` : `${formatNumber(seconds * 1e6, 3)} µs`;
}

/** Such as "f32 64×128". A shape that is not known is left out. */
export function formatType(dtype: string, shape: readonly (number | bigint | string)[] | undefined): string {
  const short = dtype.replace("float", "f").replace("uint", "u").replace("int", "i");
  return `${short} ${shape ? shape.join("×") || "scalar" : ""}`.trim();
}

export function formatIndex(index: readonly (number | bigint)[]): string {
  return `[${index.join(", ")}]`;
}

export function formatFrame({ node, place }: Frame): string {
  return place.case === "iteration" ? `${node} #${place.value}` : `${node} (${place.value ?? "body"})`;
}

export function formatSource({ file, line }: SourceLine): string {
  return `${file}:${line}`;
}

export function lastSegment(path: string): string {
  return path.slice(path.lastIndexOf("/", path.length - 2) + 1);
}

export function countNonfinite(summary: Pick<Summary, "nan" | "posinf" | "neginf">): number {
  return Number(summary.nan + summary.posinf + summary.neginf);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function clamp(value: number, low: number, high: number): number {
  return Math.max(low, Math.min(high, value));
}

const clock = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export function formatTime(unixSeconds: number): string {
  if (!(Math.abs(unixSeconds) < 1e12)) return ""; // a target may say anything
  return clock.format(1000 * unixSeconds);
}

const UNITS = [
  [86400, "d"],
  [3600, "h"],
  [60, "min"],
] as const;

/** Roughly, as `graphstep targets` has it. */
export function formatDuration(seconds: number): string {
  const [size, unit] = UNITS.find(([each]) => seconds >= 2 * each) ?? [1, "s"];
  return `${Math.round(Math.max(seconds, 0) / size)} ${unit}`;
}

/** The least of 1, 2 and 5 times a power of ten that is at least `value`. */
export function roundUp(value: number): number {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= value)!;
}
