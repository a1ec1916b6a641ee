// A tile of a health record: one kind's series over a range of steps.
import type { Nonfinite } from "../draw";
import { formatCount, formatNumber, formatRange } from "../format";
import type { HealthTile } from "../protocol";

export const CURVES = ["loss", "learning_rate", "loss_scale", "step_time"];
export const MAPS = ["gradient_norm", "weight_norm", "update_ratio", "output_rms", "dead_share", "saturated_share"];
export const titleOf = (kind: string) => kind.replace("_", " ").replace("rms", "RMS");

/** From a first step to before an end. */
export type Span = readonly [number, number];

/** The ends are NaN if it had no finite value. */
export interface Cell {
  readonly low: number;
  readonly high: number;
  readonly trouble: Nonfinite | undefined;
}

const floats = (bytes: Uint8Array) => new Float32Array(bytes.slice().buffer);

export class Sheet {
  readonly names: readonly string[];
  readonly columns;
  readonly first: number;
  readonly stride: number;
  /** The step after the last that has been recorded. */
  readonly end;
  private readonly low: Float32Array;
  private readonly high: Float32Array;
  private readonly saw;

  constructor(
    readonly kind: string,
    tile: HealthTile,
    /** Series that have nothing, and so are not in the tile. */
    absent: readonly string[] = [],
  ) {
    this.names = [...tile.names, ...absent];
    ({ columns: this.columns, saw: this.saw } = tile);
    [this.first, this.stride] = [Number(tile.firstStep), Number(tile.stride)];
    this.end = Number(tile.extents.find((extent) => extent.kind === kind)?.lastStep ?? -1) + 1;
    [this.low, this.high] = [floats(tile.low), floats(tile.high)];
  }

  cell(row: number, column: number): Cell | undefined {
    const at = row * this.columns + column;
    const saw = column >= 0 && column < this.columns && this.saw[at];
    if (!saw) return undefined;
    const trouble = saw & 2 ? "nan" : saw & 4 ? "posinf" : saw & 8 ? "neginf" : undefined;
    return saw & 1 ? { low: this.low[at]!, high: this.high[at]!, trouble } : { low: NaN, high: NaN, trouble };
  }

  cells(row: number): (Cell | undefined)[] {
    const cells = [];
    for (let column = 0; column < this.columns; column++) cells.push(this.cell(row, column));
    return cells;
  }

  columnOf(step: number): number {
    return Math.floor((step - this.first) / this.stride);
  }

  spanOf(column: number): Span {
    const first = this.first + column * this.stride;
    return [first, Math.max(Math.min(first + this.stride, this.end), first + 1)];
  }

  /** The nearest column, at that step or before it, in which the series has something; or -1. */
  latest(row: number, step = Infinity): number {
    let column = Math.min(this.columnOf(step), this.columns - 1);
    while (column >= 0 && !this.cell(row, column)) column--;
    return column;
  }

  describe(row: number, column: number): string {
    const cell = this.cell(row, column);
    const [first, end] = this.spanOf(column);
    const values = [
      cell &&
        !Number.isNaN(cell.low) &&
        (cell.low < cell.high ? formatRange(cell.low, cell.high) : formatNumber(cell.low, 6)),
      cell?.trouble && formatNumber({ nan: NaN, posinf: Infinity, neginf: -Infinity }[cell.trouble]),
    ].filter(Boolean);
    const when = end > first + 1 ? `in steps ${formatCount(first)}–` : "at step ";
    return `${values.join(" and ") || "none"} ${when}${formatCount(end - 1)}`;
  }
}
