// Values, a screenful at a time. Axes beyond the last two take the selected element's index.
import { useRef, useState } from "preact/hooks";
import { classify } from "../../draw";
import { clamp, digitsToTell, formatNumber } from "../../format";
import type { Box } from "../../graph/geometry";
import { useQuery } from "../../state/query";
import type { Elements } from "../../tensor/elements";
import { readElements } from "../../tensor/fetch";
import type { Source } from "../../tensor/fetch";
import type { Plane } from "../../tensor/plane";
import { handleKeys, useSize } from "../hooks";
import { OwnStep } from "./own_step";

const CELL = { width: 76, height: 20 };
const LABEL_WIDTH = 44;
const LETTER_WIDTH = 6.7;
const PADDING = 10;

/** Integers are written out, and other numbers get the digits that tell them apart. */
function formatterFor(dtype: string, elements: Elements): (value: number | bigint) => string {
  if (dtype.includes("int")) return String;
  const digits = digitsToTell(elements as ArrayLike<number>);
  return (value) => formatNumber(value, digits);
}

interface Props {
  source: Source;
  plane: Plane;
  cursor: readonly number[];
  tolerance: number;
  onCursor: (index: readonly number[]) => void;
}

/** The table's grid over the tensor. A vector is cut into rows as wide as the table. */
function gridOf({ shape, axes, transposed }: Plane, cursor: readonly number[], columns: number) {
  if (axes.length < 2) {
    const axis = axes[0] ?? 0;
    const [first, length] = axes.length ? [0, shape[axis]!] : [cursor[axis]!, 1];
    const offset = cursor[axis]! - first;
    return {
      width: Math.min(columns, length),
      height: Math.ceil(length / columns),
      place: { x: offset % columns, y: Math.floor(offset / columns) },
      indexAt: (x: number, y: number) => cursor.with(axis, first + Math.min(y * columns + x, length - 1)),
      slice: ({ y, height }: Box) =>
        cursor.map(String).with(axis, `${first + y * columns}:${first + Math.min((y + height) * columns, length)}`),
      offsetIn: (_: Box, x: number, y: number) => y * columns + x,
      rowLabel: (y: number) => first + y * columns,
      columnLabel: (x: number) => `+${x}`,
    };
  }
  const [down, across] = transposed ? [axes.at(-1)!, axes.at(-2)!] : [axes.at(-2)!, axes.at(-1)!];
  return {
    width: shape[across]!,
    height: shape[down]!,
    place: { x: cursor[across]!, y: cursor[down]! },
    indexAt: (x: number, y: number) => cursor.with(across, x).with(down, y),
    slice: ({ x, y, width, height }: Box) =>
      cursor
        .map(String)
        .with(across, `${x}:${x + width}`)
        .with(down, `${y}:${y + height}`),
    offsetIn: ({ width, height }: Box, x: number, y: number) => (transposed ? x * height + y : y * width + x),
    rowLabel: (y: number) => y,
    columnLabel: (x: number) => String(x),
  };
}

const count = (length: number) => [...Array(length).keys()];

export function Table({ source, plane, cursor, tolerance, onCursor }: Props) {
  const holder = useRef<HTMLDivElement>(null);
  const screen = useSize(holder);
  // It only grows, since the numbers that are shown depend on it in turn.
  const [cellWidth, setCellWidth] = useState(CELL.width);
  const columns = Math.max(1, Math.floor((screen.width - LABEL_WIDTH) / cellWidth));
  const rows = Math.max(1, Math.floor(screen.height / CELL.height) - 1);
  const grid = gridOf(plane, cursor, columns);
  const [width, height] = [Math.min(columns, grid.width), Math.min(rows, grid.height)];

  // The window follows the selected element, and moves no further than it must.
  const [corner, setCorner] = useState({ x: 0, y: 0 });
  const { place } = grid;
  const follow = (start: number, at: number, span: number, whole: number) =>
    clamp(at < start - 1 || at > start + span ? at - (span >> 1) : clamp(start, at - span + 1, at), 0, whole - span);
  const box = {
    x: follow(corner.x, place.x, width, grid.width),
    y: follow(corner.y, place.y, height, grid.height),
    width,
    height,
  };
  if (screen.width > 0 && (box.x !== corner.x || box.y !== corner.y)) setCorner(box);

  const slice = grid.slice(box).join();
  const { data, error, outdated } = useQuery(
    [source, slice, plane.transposed],
    async (abort) => ({ box, grid, ...(await readElements(source, slice, abort)) }),
    screen.width > 0,
  );

  const format = data ? formatterFor(data.info.dtype, data.elements) : String;
  const letters = Math.max(
    0,
    ...Array.from<number | bigint, number>(data?.elements ?? [], (each) => format(each).length),
  );
  if (letters * LETTER_WIDTH + PADDING > cellWidth) setCellWidth(letters * LETTER_WIDTH + PADDING);

  const move = (right: number, down: number) => () =>
    onCursor(grid.indexAt(clamp(place.x + right, 0, grid.width - 1), clamp(place.y + down, 0, grid.height - 1)));
  const onKeyDown = handleKeys({
    ArrowUp: move(0, -1),
    ArrowDown: move(0, 1),
    ArrowLeft: move(-1, 0),
    ArrowRight: move(1, 0),
    PageUp: move(0, -rows),
    PageDown: move(0, rows),
    Home: move(-grid.width, 0),
    End: move(grid.width, 0),
  });
  const onWheel = (event: WheelEvent) => {
    event.preventDefault();
    const { deltaX, deltaY, shiftKey } = event;
    const sideways = shiftKey || Math.abs(deltaX) > Math.abs(deltaY);
    const distance = Math.sign(deltaX + deltaY) * Math.ceil(Math.abs(deltaX + deltaY) / (sideways ? 100 : 40));
    const [right, down] = sideways ? [distance, 0] : [0, distance];
    setCorner({ x: box.x + right, y: box.y + down });
    move(right, down)();
  };

  return (
    <div class="table" ref={holder} tabIndex={0} aria-busy={outdated} {...{ onKeyDown, onWheel }}>
      {error}
      {data && (
        <table role="grid" aria-label="Values">
          <tr>
            <th>
              <OwnStep info={data.info} />
            </th>
            {count(data.box.width).map((x) => (
              <th key={x}>{data.grid.columnLabel(data.box.x + x)}</th>
            ))}
          </tr>
          {count(data.box.height).map((y) => (
            <tr key={y}>
              <th>{data.grid.rowLabel(data.box.y + y)}</th>
              {count(data.box.width).map((x) => {
                const value = data.elements[data.grid.offsetIn(data.box, x, y)];
                if (value === undefined) return null;
                const index = data.grid.indexAt(data.box.x + x, data.box.y + y);
                const shown = Math.abs(Number(value)) < tolerance ? 0 : value;
                return (
                  <td
                    key={x}
                    class={classify(value) ?? (shown ? undefined : "muted")}
                    aria-selected={index.join() === cursor.join()}
                    onClick={() => onCursor(index)}
                  >
                    {format(shown)}
                  </td>
                );
              })}
            </tr>
          ))}
        </table>
      )}
    </div>
  );
}
