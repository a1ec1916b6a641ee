// Recognises tensors that look like images, and says which slice of them to fetch.
import { product } from "./plane";

export interface ImageLayout {
  /** The axes of height, width and colour; `color` is undefined for grey. Other axes count the images. */
  readonly down: number;
  readonly across: number;
  readonly color: number | undefined;
  /** The axis that is paged through. */
  readonly list: number | undefined;
}

const SMALLEST_SIDE = 4;
const LONGEST_SIDE = 256;

export function imageLayout(shape: readonly number[]): ImageLayout | undefined {
  const rank = shape.length;
  if (rank !== 3 && rank !== 4) return undefined;
  const sides = (down: number) => {
    const [short, long] = [Math.min(shape[down]!, shape[down + 1]!), Math.max(shape[down]!, shape[down + 1]!)];
    return short >= SMALLEST_SIDE && long <= 4 * short;
  };
  const channels = (axis: number) => [1, 3, 4].includes(shape[axis]!);
  const list = rank === 4 ? 0 : undefined;
  const first = { down: rank - 2, across: rank - 1 };
  const isColor = shape[rank - 3] === 1 || shape[rank - 3] === 3;
  if (isColor && sides(rank - 2)) return { ...first, color: rank - 3, list };
  if (channels(rank - 1) && sides(rank - 3)) return { down: rank - 3, across: rank - 2, color: rank - 1, list };
  // Feature maps and attention heads, or a batch of square grey images.
  if (sides(rank - 2) && (rank === 4 || shape[1] === shape[2])) return { ...first, color: undefined, list: rank - 3 };
  return undefined;
}

/** Keeps every axis, so that the result has the same layout. Large images are thinned by `stride`. */
export function imageSlice(shape: readonly number[], layout: ImageLayout, at: readonly number[], count: number) {
  const stride = Math.ceil(Math.max(shape[layout.down]!, shape[layout.across]!) / LONGEST_SIDE);
  const parts = shape.map((_, axis) => {
    if (axis === layout.down || axis === layout.across) return `::${stride}`;
    return axis === layout.color ? ":3" : `${at[axis]}:${at[axis]! + (axis === layout.list ? count : 1)}`;
  });
  return { slice: parts.join(), stride };
}

/** Where one channel of one pixel lies in the fetched slice. */
export function pixelLocator(shape: readonly number[], layout: ImageLayout) {
  const step = (axis: number | undefined) =>
    axis === undefined || shape[axis] === 1 ? 0 : product(shape.slice(axis + 1));
  const [list, down, across, color] = [step(layout.list), step(layout.down), step(layout.across), step(layout.color)];
  return (image: number, y: number, x: number, channel: number) =>
    image * list + y * down + x * across + channel * color;
}
