// Draws a tile as a heat map.
import { NONFINITE, markerPainter, parseColor } from "../draw";
import type { Pen } from "../draw";
import { digitsToTell, formatNumber } from "../format";
import type { Box, Size } from "../graph/geometry";
import type { Tile } from "../protocol";
import type { Palette } from "../state/theme";

/** Values from `low` to `high` run from cold to warm, through neutral at zero where they straddle it. */
export interface Ramp {
  readonly low: number;
  readonly high: number;
  /** From -1, coldest, to 1, warmest. */
  position(value: number): number;
}

/** A tile holds a 64-bit integer only to so many. */
const SURE_DIGITS = 15;

export function rampOf({ min, max }: Pick<Tile, "min" | "max">): Ramp {
  const low = min.reduce((a, b) => (b < a ? b : a), Infinity);
  const high = max.reduce((a, b) => (b > a ? b : a), -Infinity);
  const reach = Math.max(-low, high) || 1;
  const position = (value: number) => {
    if (low === high || (low < 0 && high > 0)) return value / reach;
    return (value - (high > 0 ? low : high)) / (high - low);
  };
  return { low, high, position };
}

/** A cell shows whichever of its extremes stands out more, so that outliers survive. */
function cellValue(tile: Tile, cell: number, ramp: Ramp): number {
  const [min, max] = [tile.min[cell]!, tile.max[cell]!];
  return -ramp.position(min) > ramp.position(max) ? min : max;
}

function troubleIn(tile: Tile, cell: number) {
  return NONFINITE.find((kind) => tile[kind][cell]);
}

function cellImage(tile: Tile, ramp: Ramp, tolerance: number, colors: Palette): HTMLCanvasElement {
  const image = new ImageData(tile.columns, tile.rows);
  const [cold, neutral, warm] = [parseColor(colors.cold), parseColor(colors.neutral), parseColor(colors.warm)];
  const troubles = {
    nan: parseColor(colors.nan),
    posinf: parseColor(colors.posinf),
    neginf: parseColor(colors.neginf),
  };
  for (let cell = 0; cell < tile.min.length; cell++) {
    const trouble = troubleIn(tile, cell);
    const value = cellValue(tile, cell, ramp);
    if (!trouble && Number.isNaN(value)) continue;
    const position = Math.abs(value) < tolerance ? 0 : ramp.position(value);
    const goal = trouble ? troubles[trouble] : position < 0 ? cold : warm;
    const amount = trouble ? 1 : Math.abs(position);
    for (let i = 0; i < 3; i++) image.data[4 * cell + i] = neutral[i]! + amount * (goal[i]! - neutral[i]!);
    image.data[4 * cell + 3] = 255;
  }
  const canvas = Object.assign(document.createElement("canvas"), { width: tile.columns, height: tile.rows });
  canvas.getContext("2d")!.putImageData(image, 0, 0);
  return canvas;
}

/** `at` is where the tile's cells lie on the canvas. Magnitudes below `tolerance` are drawn as zero. */
export function paintTile(pen: Pen, screen: Size, at: Box, tile: Tile, tolerance: number, colors: Palette): void {
  if (tile.min.length === 0) return;
  const ramp = rampOf(tile);
  pen.imageSmoothingEnabled = false;
  pen.drawImage(cellImage(tile, ramp, tolerance, colors), at.x, at.y, at.width, at.height);

  const [width, height] = [at.width / tile.columns, at.height / tile.rows];
  const isRoomy = width >= 46 && height >= 15 && tile.cellRows * tile.cellColumns === 1n;
  const digits = isRoomy ? digitsToTell(tile.min, 3, SURE_DIGITS) : 0;
  const numbered = isRoomy && width >= 28 + 6 * digits;
  const mark = markerPainter(pen, screen, colors);
  pen.font = `10px ${colors.mono}`;
  pen.textAlign = "center";
  pen.textBaseline = "middle";
  for (let cell = 0; cell < tile.min.length; cell++) {
    const trouble = troubleIn(tile, cell);
    if (!trouble && !numbered) continue;
    const x = at.x + ((cell % tile.columns) + 0.5) * width;
    const y = at.y + (Math.floor(cell / tile.columns) + 0.5) * height;
    if (!trouble) {
      pen.fillStyle = colors.text;
      if (!Number.isNaN(tile.min[cell])) pen.fillText(formatNumber(tile.min[cell]!, digits), x, y);
      continue;
    }
    mark(trouble, x, y);
  }
}
