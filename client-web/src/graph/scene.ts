// Everything that is drawn, at its final place. A scene depends on the graphs and on which groups are open,
// and on no value, so new values never move anything.
import { clamp, lastSegment, plural } from "../format";
import { boundsOf } from "./geometry";
import type { Box, Point, Size } from "./geometry";
import type { Layout, LayoutRequest, Route } from "./layout";
import { wire } from "./links";
import type { Port, Wiring } from "./links";
import type { Item, Tree } from "./tree";

export interface Shape extends Box {
  /** A "frame" is an open group, a "card" any other item, and a "chip" a value that is not an item. */
  readonly kind: "frame" | "card" | "port" | "chip" | "shared";
  readonly tree: Tree;
  readonly label: string;
  readonly item?: Item;
  /** The tensor that a click selects, or -1. */
  readonly value: number;
}

export interface Wire extends Route {
  readonly tree: Tree;
  readonly values: ReadonlySet<number>;
  readonly bounds: Box;
  /** The group that it runs in. */
  readonly group?: Item;
  /** The child of that group that it ends at, unless it leaves the group. */
  readonly to?: Item;
  /** For the lines between shared parameters and roots. */
  readonly sharing?: "reads" | "updates";
}

export interface Scene extends Size {
  /** Containers come before what they contain. */
  readonly shapes: readonly Shape[];
  readonly wires: readonly Wire[];
}

export const HEADER_HEIGHT = 26;
export const CHIP_HEIGHT = 16;
export const PADDING = 14;
const MAX_CHIPS = 3;

export function textWidth(text: string, perLetter: number, margin: number): number {
  return Math.round(clamp(text.length * perLetter + margin, 44, 230));
}

export function parametersOf(tree: Tree, item: Item): number[] {
  if (item.kind !== "op") return [];
  const { values } = tree.graph;
  return [...new Set(tree.reads(item))].filter((value) => values[value]?.kind === "parameter").slice(0, MAX_CHIPS);
}

export function captionOf(item: Item): string {
  return item.children.length && item.size
    ? [item.caption, plural(item.size, "node")].filter(Boolean).join(" · ")
    : item.caption;
}

/** A parameter's name without what the node's own place already says. */
function chipLabel(tree: Tree, value: number): string {
  const name = lastSegment(tree.graph.values[value]!.name);
  return name.length > 20 ? name.split(".").slice(-2).join(".") : name;
}

function cardSize(tree: Tree, item: Item): Size {
  const chips = parametersOf(tree, item);
  const caption = captionOf(item);
  const width = Math.max(
    textWidth(item.label, 7.4, item.children.length ? 44 : 26),
    textWidth(caption, 5.8, item.children.length ? 40 : 24),
    ...chips.map((value) => textWidth(chipLabel(tree, value), 5.8, 86)),
  );
  return { width, height: (caption ? 38 : 26) + (chips.length && chips.length * CHIP_HEIGHT + 3) };
}

function portLabel(tree: Tree, { values }: Port): string {
  return values.length > 1 ? plural(values.length, "tensor") : lastSegment(tree.graph.values[values[0]!]!.name);
}

/** A tensor's type is written once however far it fans out, and not on its way to an exit. */
function chooseLabels({ links }: Wiring, firstPort: number): LayoutRequest["edges"] {
  const told = new Set<number>();
  return links.map(({ from, to, values }) => {
    const labelled = to < firstPort && [...values].some((value) => !told.has(value));
    if (labelled && values.size === 1) told.add([...values][0]!);
    return { from, to, labelled };
  });
}

/** An open group with its contents placed relative to its own corner. */
export interface Placed extends Size {
  readonly group: Item;
  readonly wiring: Wiring;
  readonly layout: Layout;
  readonly inner: readonly (Placed | undefined)[];
}

/** Lays out groups one at a time, and remembers each until the size of one of its children changes. */
export class Placer {
  private readonly known = new WeakMap<Item, { wiring: Wiring; sizes: string; layout: Promise<Layout> }>();

  constructor(private readonly layOut: (request: LayoutRequest) => Promise<Layout>) {}

  async place(tree: Tree, group: Item, open: ReadonlySet<Item>): Promise<Placed> {
    const inner = await Promise.all(
      group.children.map(async (child) => (open.has(child) ? this.place(tree, child, open) : undefined)),
    );
    const sizes = inner.map((placed) => placed && `${placed.width}x${placed.height}`).join();
    let known = this.known.get(group);
    if (known?.sizes !== sizes) {
      const wiring = known?.wiring ?? wire(tree, group);
      const boxes = [
        ...group.children.map((child, i) => inner[i] ?? cardSize(tree, child)),
        ...wiring.ports.map((port) => ({ width: textWidth(portLabel(tree, port), 5.8, 16), height: CHIP_HEIGHT })),
      ].map(({ width, height }) => ({ width, height }));
      const edges = chooseLabels(wiring, group.children.length);
      this.known.set(group, (known = { wiring, sizes, layout: this.layOut({ boxes, edges }) }));
    }
    const layout = await known.layout;
    const width = Math.max(layout.width + 2 * PADDING, textWidth(group.label, 7.4, 60));
    return {
      group,
      wiring: known.wiring,
      layout,
      inner,
      width,
      height: layout.height + HEADER_HEIGHT + 2 * PADDING - 4,
    };
  }
}

/** Appends what `placed` holds, with its corner at `at`. */
export function flatten(tree: Tree, placed: Placed, at: Point, shapes: Shape[], wires: Wire[]): void {
  const { group, wiring, layout, inner, width, height } = placed;
  shapes.push({ kind: "frame", tree, item: group, label: group.label, value: -1, x: at.x, y: at.y, width, height });
  const [left, top] = [at.x + (width - layout.width) / 2, at.y + HEADER_HEIGHT + PADDING - 4];
  const shift = <T extends Point>(point: T): T => ({ ...point, x: point.x + left, y: point.y + top });

  layout.boxes.map(shift).forEach((box, i) => {
    const item = group.children[i];
    const opened = inner[i];
    if (opened) {
      flatten(tree, opened, box, shapes, wires);
    } else if (item) {
      shapes.push({ ...box, kind: "card", tree, item, label: item.label, value: item.value });
      parametersOf(tree, item).forEach((value, row, { length }) => {
        const y = box.y + box.height - 3 - (length - row) * CHIP_HEIGHT;
        const label = chipLabel(tree, value);
        shapes.push({ kind: "chip", tree, label, value, x: box.x + 6, y, width: box.width - 9, height: CHIP_HEIGHT });
      });
    } else {
      const port = wiring.ports[i - group.children.length]!;
      const value = port.values.length === 1 ? port.values[0]! : -1;
      shapes.push({ ...box, kind: "port", tree, label: portLabel(tree, port), value });
    }
  });
  layout.routes.forEach((route, i) => {
    const points = route.points.map(shift);
    const label = route.label && shift(route.label);
    const { to, values } = wiring.links[i]!;
    wires.push({ tree, group, to: group.children[to], points, label, values, bounds: boundsOf(points) });
  });
}
