// Draws the part of a scene that is on screen.
import { NONFINITE_NAMES, drawGlyph, elide, mix } from "../draw";
import type { Nonfinite, Pen } from "../draw";
import { plural } from "../format";
import type { Palette } from "../state/theme";
import { visibleBox } from "./camera";
import type { Camera } from "./camera";
import { overlaps } from "./geometry";
import type { Box, Point, Size } from "./geometry";
import { HEADER_HEIGHT, captionOf } from "./scene";
import type { Scene, Shape, Wire } from "./scene";
import { METRICS, describeValue, healthOf } from "./survey";
import type { Metric, Scale, Survey } from "./survey";
import { ancestors } from "./tree";
import type { Item, Tree } from "./tree";

export interface Marks {
  readonly metric: Metric;
  readonly scale: Scale;
  readonly surveys: ReadonlyMap<Tree, Survey>;
  readonly levelOf: (shape: Shape) => number;
  readonly selected: Shape | undefined;
  readonly selectedValue: { readonly tree: Tree; readonly value: number } | undefined;
  readonly here: Shape | undefined;
  readonly hits: ReadonlySet<Shape | undefined>;
  readonly breakpoints: ReadonlySet<Shape | undefined>;
  /** The path of the cause that is shown. */
  readonly trail: ReadonlySet<Shape | Wire>;
}

/** By `Health`. */
const TROUBLES: readonly (Nonfinite | undefined)[] = [undefined, "neginf", "posinf", "nan"];
const LEGIBLE_ZOOM = 0.35;
/** How far badges and labels reach beyond what they belong to. */
const OVERHANG = 60;
export const HOTTEST_MIX = 0.7;

const FAMILIES: readonly [RegExp, keyof Palette][] = [
  [/Conv|MatMul|Gemm|Linear|Attention|Einsum|LSTM|GRU|RNN|Embedding|^(add|b|badd)?b?mm/i, "op-weights"],
  [/elu|silu|Sigmoid|Tanh|Soft|Swish|Mish|Erf|Clip/i, "op-activation"],
  [/Norm|Pool|Reduce|^Arg|Loss/i, "op-reduction"],
  [
    /Shape|Transpose|queeze|Concat|Split|Slice|Gather|Expand|Flatten|Cast|Identity|Pad|Tile|^cat|clone|copy/i,
    "op-shape",
  ],
  [/^(If|Loop|Scan|Where)$/i, "op-control"],
];

class Painter {
  constructor(
    private readonly pen: Pen,
    private readonly colors: Palette,
    private readonly marks: Marks,
    private readonly legible: boolean,
    private readonly view: Box,
  ) {}

  frame(shape: Shape): void {
    const { colors } = this;
    const { x, y, width, item, kind } = shape;
    const outermost = !item?.parent;
    this.box(shape, 8, this.ground(item), kind === "shared" ? colors.shared : colors.line);
    // The title of a wide group slides along, to stay in view.
    const left = Math.max(x, Math.min(this.view.x, x + width - 160)) + (outermost ? 10 : 22);
    const middle = y + HEADER_HEIGHT / 2;
    if (!outermost) this.chevron(left - 10, middle, true);
    if (kind === "shared") this.text(shape.label, left, middle, width - 20, "600 11px", colors.shared);
    else this.text(shape.label, left, middle, x + width - left - 8, outermost ? "700 13px" : "600 12px", colors.text);
  }

  /** A highlighter's stroke, under the wire or around the card. */
  highlight(part: Shape | Wire): void {
    const { pen } = this;
    if ("points" in part) {
      this.curve(part.points);
    } else {
      pen.beginPath();
      pen.roundRect(part.x, part.y, part.width, part.height, 6);
    }
    pen.strokeStyle = this.colors.trail;
    pen.lineWidth = "points" in part ? 9 : 12;
    pen.stroke();
  }

  wire(wire: Wire): void {
    const { pen, colors, marks } = this;
    const { points, sharing, values, tree } = wire;
    const chosen = marks.selectedValue?.tree === tree && values.has(marks.selectedValue.value);
    const trouble = this.troubleOf(tree, values);
    pen.strokeStyle = pen.fillStyle = sharing ? colors.shared : colors[trouble ?? (chosen ? "accent" : "wire")];
    pen.lineWidth = chosen ? 2.2 : trouble || sharing === "updates" ? 1.6 : 1.1;
    pen.setLineDash(sharing === "reads" ? [4, 3] : []);
    const end = points.at(-1)!;
    const heading = Math.sign(end.y - points.at(-2)!.y) || 1;
    this.curve([...points.slice(0, -1), { x: end.x, y: end.y - 4 * heading }]);
    pen.stroke();
    pen.setLineDash([]);
    pen.beginPath();
    pen.moveTo(end.x, end.y);
    for (const side of [-3, 3]) pen.lineTo(end.x + side, end.y - 5 * heading);
    pen.fill();
  }

  wireLabel({ label, sharing, values, tree, group }: Wire): void {
    const { pen, colors } = this;
    if (!label || !this.legible) return;
    const [first = -1] = values;
    const type = () => describeValue(tree.graph, this.marks.surveys.get(tree), first);
    pen.font = `10px ${colors.font}`;
    const text = elide(pen, sharing ?? (values.size > 1 ? plural(values.size, "tensor") : type()), 104);
    const { width } = pen.measureText(text);
    pen.strokeStyle = group ? this.ground(group) : colors.canvas;
    pen.lineWidth = 4;
    pen.strokeText(text, label.x - width / 2, label.y);
    pen.fillStyle = sharing ? colors.shared : colors.muted;
    pen.fillText(text, label.x - width / 2, label.y);
  }

  card(shape: Shape): void {
    const { pen, colors, marks } = this;
    const { x, y, width, height, tree } = shape;
    const item = shape.item!;
    const level = marks.levelOf(shape);
    const trouble = marks.metric === "health" ? TROUBLES[level] : undefined;
    const heat = marks.metric === "health" || Number.isNaN(level) ? 0 : HOTTEST_MIX * marks.scale.position(level);
    const fill = trouble ? mix(colors.card, colors[trouble], 0.16) : mix(colors.card, colors.warm, heat);
    const edge = colors[trouble ?? "wire"];
    const folded = item.children.length > 0;
    if (folded) this.box({ x: x + 3, y: y + 3, width, height }, 6, colors.card, edge);
    this.box(shape, item.value >= 0 ? 13 : 6, fill, edge);
    const op = tree.graph.nodes[item.node]?.op;
    if (op) {
      pen.fillStyle = colors[FAMILIES.find(([pattern]) => pattern.test(op))?.[1] ?? "op-other"];
      pen.beginPath();
      pen.roundRect(x, y, 5, height, [6, 0, 0, 6]);
      pen.fill();
    }
    if (folded) this.chevron(x + 14, y + 13, false);
    pen.font = `italic 12px ${colors.font}`;
    const left =
      x + (item.value >= 0 ? Math.max(8, (width - pen.measureText(shape.label).width) / 2) : folded ? 24 : 12);
    const room = x + width - left - 6;
    this.text(shape.label, left, y + 13.5, room, item.value >= 0 ? "italic 12px" : "600 12px", colors.text);
    this.text(captionOf(item), left, y + 28, room, "10px", heat > 0.3 ? colors.text : colors.muted);

    if (trouble)
      this.badge(NONFINITE_NAMES[trouble], x + width + 10, y - 2, colors[trouble], colors["on-color"], trouble);
    else if (Number.isNaN(level)) return;
    else if (marks.metric === "health") this.dot(x + width - 2, y + 2, 3.5, colors.good);
    else if (level > 0)
      this.badge(METRICS[marks.metric].format(level), x + width + 10, y - 2, colors.muted, colors.panel);
  }

  /** A parameter or a port. */
  value(shape: Shape): void {
    const { pen, colors, marks } = this;
    const { x, y, width, height, tree, value, label } = shape;
    const chosen = value >= 0 && marks.selectedValue?.tree === tree && marks.selectedValue.value === value;
    const trouble = this.troubleOf(tree, [value]);
    const middle = y + height / 2;
    if (shape.kind === "port") {
      this.box(shape, 8, colors.panel, colors[chosen ? "accent" : (trouble ?? "line")]);
      pen.font = `10px ${colors.font}`;
      this.text(
        label,
        x + Math.max(6, (width - pen.measureText(label).width) / 2),
        middle,
        width - 12,
        "10px",
        colors.muted,
      );
      return;
    }
    if (chosen) this.box(shape, 4, mix(colors.card, colors.accent, 0.2), colors.accent);
    if (!this.legible) return;
    const shared = tree.graph.values[value]?.shared;
    if (trouble) drawGlyph(pen, trouble, x + 7, middle, 3.5, colors[trouble]);
    else if (value >= 0) this.dot(x + 7, middle, shared ? 3.5 : 2.5, shared ? colors.shared : colors.wire);
    pen.font = `10px ${colors.font}`;
    const dims = value < 0 ? "" : describeValue(tree.graph, marks.surveys.get(tree), value).replace(/^\S+ /, "");
    const taken = Math.min(pen.measureText(dims).width, 80);
    this.text(dims, x + width - 4 - taken, middle, 80, "10px", colors.muted);
    this.text(label, x + 14, middle, width - 24 - taken, "10px", colors[trouble ?? "text"]);
  }

  decorate(shape: Shape): void {
    const { pen, colors, marks } = this;
    const { x, y, width, height, item } = shape;
    const ring = (color: string, gap: number) => {
      const extra = shape.kind === "card" && item?.children.length ? 3 : 0;
      pen.beginPath();
      const radius = (item && item.value >= 0 ? 13 : 6) + gap;
      pen.roundRect(x - gap, y - gap, width + 2 * gap + extra, height + 2 * gap + extra, radius);
      pen.strokeStyle = color;
      pen.lineWidth = 2;
      pen.stroke();
    };
    if (shape === marks.selected) ring(colors.accent, 3);
    else if (shape === marks.here) ring(colors.here, 3);
    if (shape === marks.here) {
      pen.beginPath();
      for (const [right, down] of [
        [-7, 0],
        [-14, -7],
        [-22, -7],
        [-22, 7],
        [-14, 7],
      ] as const) {
        pen.lineTo(x + right, y + 13 + down);
      }
      pen.fillStyle = colors.here;
      pen.fill();
    }
  }

  breakpoint({ x, y }: Shape): void {
    this.dot(x + 1, y + 13, 6.5, this.colors.accent);
  }

  hit({ x, y, width, height }: Shape): void {
    this.badge("hit", x + width + 10, y + height + 2, this.colors.here, "#000000");
  }

  /** Nested groups alternate between two shades. */
  private ground(group: Item | undefined): string {
    return group && ancestors(group).length % 2 ? this.colors.group : this.colors.panel;
  }

  private troubleOf(tree: Tree, values: Iterable<number>): Nonfinite | undefined {
    const survey = this.marks.surveys.get(tree);
    let worst = 0;
    for (const value of values) {
      const seen = survey?.values.get(value);
      if (seen) worst = Math.max(worst, healthOf(seen.summary));
    }
    return TROUBLES[worst];
  }

  private curve(stops: readonly Point[]): void {
    const { pen } = this;
    pen.beginPath();
    pen.moveTo(stops[0]!.x, stops[0]!.y);
    stops.slice(1).forEach(({ x, y }, i) => {
      const middle = (stops[i]!.y + y) / 2;
      pen.bezierCurveTo(stops[i]!.x, middle, x, middle, x, y);
    });
  }

  private box({ x, y, width, height }: Box, radius: number, fill: string, edge: string): void {
    const { pen } = this;
    pen.beginPath();
    pen.roundRect(x, y, width, height, radius);
    pen.fillStyle = fill;
    pen.fill();
    pen.strokeStyle = edge;
    pen.lineWidth = 1;
    pen.stroke();
  }

  private text(text: string, x: number, y: number, room: number, font: string, color: string): void {
    if (!this.legible || !text) return;
    this.pen.font = `${font} ${this.colors.font}`;
    this.pen.fillStyle = color;
    this.pen.fillText(elide(this.pen, text, room), x, y);
  }

  private dot(x: number, y: number, radius: number, color: string): void {
    this.box({ x: x - radius, y: y - radius, width: 2 * radius, height: 2 * radius }, radius, color, this.colors.card);
  }

  private badge(text: string, right: number, y: number, fill: string, ink: string, glyph?: Nonfinite): void {
    this.pen.font = `600 9px ${this.colors.font}`;
    const indent = glyph ? 15 : 5;
    const width = this.pen.measureText(text).width + indent + 5;
    this.box({ x: right - width, y: y - 7, width, height: 13 }, 6.5, fill, fill);
    if (glyph) drawGlyph(this.pen, glyph, right - width + 8, y - 0.5, 3.4, ink);
    this.text(text, right - width + indent, y, width, "600 9px", ink);
  }

  private chevron(x: number, y: number, open: boolean): void {
    const { pen } = this;
    pen.beginPath();
    for (const [along, across] of [
      [-2, -4],
      [2, 0],
      [-2, 4],
    ] as const) {
      pen.lineTo(x + (open ? across : along), y + (open ? along : across));
    }
    pen.strokeStyle = this.colors.muted;
    pen.lineWidth = 1.5;
    pen.stroke();
  }
}

export function paintScene(pen: Pen, screen: Size, camera: Camera, scene: Scene, marks: Marks, colors: Palette): void {
  const view = visibleBox(camera, screen);
  const { x, y, width, height } = view;
  const near = { x: x - OVERHANG, y: y - OVERHANG, width: width + 2 * OVERHANG, height: height + 2 * OVERHANG };
  const shapes = scene.shapes.filter((shape) => overlaps(shape, near));
  const wires = scene.wires.filter(({ bounds }) => overlaps(bounds, near));
  const painter = new Painter(pen, colors, marks, camera.zoom >= LEGIBLE_ZOOM, view);
  pen.scale(camera.zoom, camera.zoom);
  pen.translate(-x, -y);
  pen.textBaseline = "middle";
  pen.lineJoin = "round";
  for (const shape of shapes) if (shape.kind === "frame" || shape.kind === "shared") painter.frame(shape);
  for (const part of [...wires, ...shapes]) if (marks.trail.has(part)) painter.highlight(part);
  for (const wire of wires) painter.wire(wire);
  for (const wire of wires) painter.wireLabel(wire);
  for (const shape of shapes) painter.decorate(shape);
  for (const shape of shapes) {
    if (shape.kind === "card") painter.card(shape);
    else if (shape.kind === "chip" || shape.kind === "port") painter.value(shape);
    if (marks.breakpoints.has(shape)) painter.breakpoint(shape);
    if (marks.hits.has(shape)) painter.hit(shape);
  }
}
