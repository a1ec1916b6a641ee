// A tensor of any rank seen as rows and columns, as the server's tiles see it. Axes that are fixed drop
// out; of the rest the last gives the columns, and the others are stacked into the rows.
import { clamp } from "../format";
import type { Box } from "../graph/geometry";

/** By axis: the index that it is held at, or undefined for all of it. */
export type Fixed = readonly (number | undefined)[];

/** Vectors longer than this are cut into rows. */
const LONGEST_ROW = 12;

export function product(sizes: readonly number[]): number {
  return sizes.reduce((a, b) => a * b, 1);
}

export function ravel(index: readonly number[], shape: readonly number[]): number {
  return index.reduce((offset, i, axis) => offset * shape[axis]! + i, 0);
}

export function unravel(offset: number, shape: readonly number[]): number[] {
  return shape.map((size, axis) => Math.floor(offset / product(shape.slice(axis + 1))) % size);
}

export class Plane {
  /** The axes that are shown. Those of size 1 say nothing, and count as fixed. */
  readonly axes: readonly number[];
  readonly slice: string;
  readonly wrap: number;
  readonly transposed: boolean;
  /** Columns across and rows down. */
  readonly whole: Box;
  private readonly sizes: readonly number[];
  private readonly rowLength: number;

  constructor(
    readonly shape: readonly number[],
    readonly fixed: Fixed,
    transposed: boolean,
  ) {
    this.axes = [...shape.keys()].filter((axis) => fixed[axis] === undefined && shape[axis] !== 1);
    this.sizes = this.axes.map((axis) => shape[axis]!);
    this.slice = shape.map((_, axis) => (this.axes.includes(axis) ? ":" : (fixed[axis] ?? 0))).join();
    const count = product(this.sizes);
    this.wrap = this.axes.length === 1 && count > LONGEST_ROW ? 2 ** Math.ceil(Math.log2(count) / 2) : 0;
    this.transposed = transposed && this.axes.length > 1;
    this.rowLength = this.wrap || (this.sizes.at(-1) ?? 1);
    const rows = Math.ceil(count / this.rowLength);
    const [width, height] = this.transposed ? [rows, this.rowLength] : [this.rowLength, rows];
    this.whole = { x: 0, y: 0, width, height };
  }

  /** Undefined past the end of a wrapped vector. */
  indexAt(x: number, y: number): number[] | undefined {
    const offset = this.transposed ? x * this.rowLength + y : y * this.rowLength + x;
    if (offset >= product(this.sizes)) return undefined;
    const shown = unravel(offset, this.sizes);
    return this.shape.map((_, axis) => shown[this.axes.indexOf(axis)] ?? this.fixed[axis] ?? 0);
  }

  placeOf(index: readonly number[]): { x: number; y: number } {
    const offset = ravel(
      this.axes.map((axis) => index[axis]!),
      this.sizes,
    );
    const [row, column] = [Math.floor(offset / this.rowLength), offset % this.rowLength];
    return this.transposed ? { x: row, y: column } : { x: column, y: row };
  }

  /** A window of whole elements, moved and cut to lie within the plane. */
  window(box: Box): Box {
    const width = clamp(Math.round(box.width), 1, this.whole.width);
    const height = clamp(Math.round(box.height), 1, this.whole.height);
    const x = clamp(Math.round(box.x), 0, this.whole.width - width);
    return { x, y: clamp(Math.round(box.y), 0, this.whole.height - height), width, height };
  }

  /** Scales a window about a point given as fractions of it. The longer side shrinks first. */
  zoom(box: Box, factor: number, across: number, down: number): Box {
    const longest = Math.max(box.width, box.height);
    const side = Math.max(4, factor > 1 ? Math.floor(longest / factor) : Math.ceil(longest / factor));
    const [width, height] = [Math.min(side, this.whole.width), Math.min(side, this.whole.height)];
    const [x, y] = [box.x + across * (box.width - width), box.y + down * (box.height - height)];
    return this.window({ x, y, width, height });
  }

  around(x: number, y: number, side: number): Box {
    return this.window({ x: x - (side >> 1), y: y - (side >> 1), width: side, height: side });
  }
}
