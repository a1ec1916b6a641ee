// What a root's values and nodes are like at one moment, and the quantities that colour the graph.
import { formatNumber, formatPercent, formatSeconds, formatType } from "../format";
import type { Summary } from "../protocol";
import { decodeSurveyPart } from "./decode";
import type { Graph } from "./model";
import type { Tree } from "./tree";

export interface Seen {
  readonly dtype: string;
  readonly shape: readonly number[];
  readonly summary: Summary;
  readonly step: number;
  readonly iteration?: number;
  readonly updated: boolean;
}

export class Survey {
  readonly values = new Map<number, Seen>();
  readonly nodes = new Map<number, { seconds: number; backend: string }>();

  /** Of the root's run. */
  step = 0;
  /** Some of what the run has yet to compute is there from an earlier step. */
  hasOlder = false;

  /** `subject` stands for the target and moment that were asked for. */
  constructor(
    readonly subject = "",
    readonly error = "",
  ) {}

  /** Takes an encoded SurveyPart. */
  add(bytes: Uint8Array): void {
    const part = decodeSurveyPart(bytes);
    let dim = 0;
    this.step = part.step;
    part.values.forEach((value, i) => {
      const shape = part.dims.slice(dim, (dim += part.ranks[i]!));
      const [step = part.step, trip, updated] = [part.steps[i], part.iterations[i], !!part.updated[i]];
      const iteration = trip ? trip - 1 : undefined;
      this.hasOlder ||= step < part.step;
      this.values.set(value, { dtype: part.dtypes[i]!, shape, summary: part.summaries[i]!, step, iteration, updated });
    });
    part.nodes.forEach((node, i) =>
      this.nodes.set(node, { seconds: part.seconds[i]!, backend: part.backends[i] ?? "" }),
    );
  }
}

/** The type and shape that a value last had, else those that the model declares. */
export function describeValue(graph: Graph, survey: Survey | undefined, value: number): string {
  const seen = survey?.values.get(value);
  return seen ? formatType(seen.dtype, seen.shape) : formatType(graph.values[value]!.dtype, graph.declaredShape(value));
}

export enum Health {
  Finite,
  NegativeInfinity,
  PositiveInfinity,
  NaN,
}

export function healthOf({ nan, posinf, neginf }: Summary): Health {
  return nan ? Health.NaN : posinf ? Health.PositiveInfinity : neginf ? Health.NegativeInfinity : Health.Finite;
}

export const METRICS = {
  health: { of: healthOf, format: (level: number) => ["", "-Inf", "+Inf", "NaN"][level]! },
  absmax: {
    of: ({ min, max, posinf, neginf }: Summary) => (posinf || neginf ? Infinity : Math.max(-min, max)),
    format: (size: number) => formatNumber(size, 3),
  },
  zeros: { of: ({ zeros, count }: Summary) => Number(zeros) / Number(count), format: formatPercent },
  time: { of: () => NaN, format: formatSeconds },
};

export type Metric = keyof typeof METRICS;

export function parseMetric(name: string | undefined): Metric {
  return name && Object.hasOwn(METRICS, name) ? (name as Metric) : "health";
}

/** By item id; NaN where nothing is known. A group has the total of its members' times, else their maximum. */
export function rollUp(tree: Tree, survey: Survey | undefined, metric: Metric): Float64Array {
  const levels = new Float64Array(tree.items.length).fill(NaN);
  if (!survey) return levels;
  const merge = (id: number, level: number) => {
    const old = levels[id]!;
    if (Number.isNaN(level)) return;
    levels[id] = Number.isNaN(old) ? level : metric === "time" ? old + level : Math.max(old, level);
  };
  for (let id = levels.length - 1; id >= 0; id--) {
    const item = tree.items[id]!;
    if (metric === "time") {
      // The time of an If or Loop includes its bodies.
      levels[id] = survey.nodes.get(item.node)?.seconds ?? levels[id]!;
    } else {
      for (const value of item.value >= 0 ? [item.value] : tree.writes(item)) {
        const seen = survey.values.get(value);
        if (seen) merge(id, METRICS[metric].of(seen.summary));
      }
    }
    if (item.parent) merge(item.parent.id, levels[id]!);
  }
  return levels;
}

/** Maps levels onto 0 to 1: fractions as they are, sizes and times by their logarithm. */
export interface Scale {
  readonly low: number;
  readonly high: number;
  position(level: number): number;
}

const DECADES = 6;

export function scaleFor(metric: Metric, levels: readonly number[]): Scale {
  if (metric === "zeros") return { low: 0, high: 1, position: (level) => level };
  const positive = levels.filter((level) => level > 0 && level < Infinity);
  const high = positive.reduce((a, b) => Math.max(a, b), 0) || 1;
  const least = positive.reduce((a, b) => Math.min(a, b), high / 10);
  const low = Math.max(least, high / 10 ** DECADES);
  return { low, high, position: (level) => Math.min(1, Math.log(Math.max(level, low) / low) / Math.log(high / low)) };
}
