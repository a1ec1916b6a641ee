// Drawing that every canvas shares.
import type { Size } from "./graph/geometry";

export type Pen = CanvasRenderingContext2D;
export type Nonfinite = "nan" | "posinf" | "neginf";

export const NONFINITE: readonly Nonfinite[] = ["nan", "posinf", "neginf"];
export const NONFINITE_NAMES = { nan: "NaN", posinf: "+Inf", neginf: "-Inf" } as const;

export function classify(value: number | bigint): Nonfinite | undefined {
  if (typeof value === "bigint" || Number.isFinite(value)) return undefined;
  return value > 0 ? "posinf" : value < 0 ? "neginf" : "nan";
}

/** Clears a canvas, and scales it so that units are CSS pixels on any screen. */
export function freshPen(canvas: HTMLCanvasElement, { width, height }: Size): Pen {
  const [across, down] = [Math.round(width * devicePixelRatio), Math.round(height * devicePixelRatio)];
  if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, { width: across, height: down });
  const pen = canvas.getContext("2d")!;
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, width, height);
  return pen;
}

/** A cross for NaN, and a triangle that points up for +Inf or down for -Inf, so that colour is not needed. */
export function drawGlyph(pen: Pen, kind: Nonfinite, x: number, y: number, radius: number, color: string): void {
  pen.beginPath();
  if (kind === "nan") {
    const arm = 0.8 * radius;
    for (const side of [-arm, arm]) {
      pen.moveTo(x - arm, y - side);
      pen.lineTo(x + arm, y + side);
    }
    pen.strokeStyle = color;
    pen.lineWidth = radius / 2.2;
    pen.stroke();
  } else {
    const tip = kind === "posinf" ? -0.9 * radius : 0.9 * radius;
    pen.moveTo(x, y + tip);
    pen.lineTo(x - radius, y - 0.8 * tip);
    pen.lineTo(x + radius, y - 0.8 * tip);
    pen.fillStyle = color;
    pen.fill();
  }
}

const MARKER_SPACING = 14;

/** However small a bad element is drawn, it gets a marker that can be seen, whole, from across the room. */
export function markerPainter(pen: Pen, screen: Size, colors: Readonly<Record<Nonfinite | "on-color", string>>) {
  const taken = new Set<string>();
  return (kind: Nonfinite, x: number, y: number): void => {
    const spot = `${kind} ${Math.floor(x / MARKER_SPACING)} ${Math.floor(y / MARKER_SPACING)}`;
    if (taken.has(spot)) return;
    taken.add(spot);
    const [left, top] = [Math.max(7, Math.min(x, screen.width - 7)), Math.max(7, Math.min(y, screen.height - 7))];
    pen.beginPath();
    pen.arc(left, top, 6.5, 0, 2 * Math.PI);
    pen.fillStyle = colors[kind];
    pen.fill();
    drawGlyph(pen, kind, left, top, 4, colors["on-color"]);
  };
}

/** Cuts the middle out of text that is too wide: names differ most at their ends. */
export function elide(pen: Pen, text: string, width: number): string {
  const whole = pen.measureText(text).width;
  if (whole <= width) return text;
  for (let keep = Math.floor((text.length * width) / whole); keep > 1; keep--) {
    const short = `${text.slice(0, keep >> 1)}…${text.slice(-Math.ceil(keep / 2))}`;
    if (pen.measureText(short).width <= width) return short;
  }
  return "…";
}

export type Rgb = readonly [number, number, number];

/** Of a colour written as #rrggbb. */
export function parseColor(hex: string): Rgb {
  const bits = parseInt(hex.slice(1), 16);
  return [bits >> 16, (bits >> 8) & 255, bits & 255];
}

export function mix(from: string, to: string, amount: number): string {
  const goal = parseColor(to);
  return `rgb(${parseColor(from)
    .map((channel, i) => Math.round(channel + amount * (goal[i]! - channel)))
    .join()})`;
}
