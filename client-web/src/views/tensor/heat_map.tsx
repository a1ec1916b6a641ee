// A heat map that zooms and pans. Only the cells on screen are ever fetched.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { NONFINITE, NONFINITE_NAMES, freshPen, mix } from "../../draw";
import { between, clamp, formatApart, formatCount, formatIndex, formatRange } from "../../format";
import { holds } from "../../graph/geometry";
import type { Box, Point, Size } from "../../graph/geometry";
import type { Tile } from "../../protocol";
import { useQuery } from "../../state/query";
import { server } from "../../state/session";
import { palette } from "../../state/theme";
import { sliced } from "../../tensor/fetch";
import type { Source } from "../../tensor/fetch";
import { paintTile, rampOf } from "../../tensor/heat";
import type { Plane } from "../../tensor/plane";
import { handleKeys, pointOf, useDrag, useSize } from "../hooks";
import { OwnStep } from "./own_step";

/** Keeps a tile under 2 MB even if every cell has every kind of element. */
const MAX_CELLS: Size = { width: 320, height: 256 };
const CELL_PIXELS = 2;
const CLOSE_UP = 16;
const ZOOM_STEP = 1.6;

interface Props {
  source: Source;
  plane: Plane;
  cursor: readonly number[] | undefined;
  jumps: number;
  tolerance: number;
  onCursor: (index: readonly number[]) => void;
}

interface Fetched {
  readonly tile: Tile;
  /** The elements that its cells cover. The last cells may reach past what was asked for. */
  readonly covers: Box;
}

async function fetchTile(source: Source, plane: Plane, box: Box, screen: Size, abort: AbortSignal): Promise<Fetched> {
  const request = {
    ...sliced(source, plane.slice),
    transposed: plane.transposed,
    wrap: BigInt(plane.wrap),
    wide: true,
    row: BigInt(box.y),
    column: BigInt(box.x),
    rowCount: BigInt(box.height),
    columnCount: BigInt(box.width),
    maxRows: clamp(Math.floor(screen.height / CELL_PIXELS), 1, MAX_CELLS.height),
    maxColumns: clamp(Math.floor(screen.width / CELL_PIXELS), 1, MAX_CELLS.width),
  };
  const tile = await server.call("readTile", request, abort);
  return {
    tile: tile.wideMin.length ? { ...tile, min: tile.wideMin, max: tile.wideMax } : tile,
    covers: { ...box, width: tile.columns * Number(tile.cellColumns), height: tile.rows * Number(tile.cellRows) },
  };
}

function describeCell({ tile, covers }: Fetched, plane: Plane, element: Point): string {
  const [across, down] = [Number(tile.cellColumns), Number(tile.cellRows)];
  const cell = Math.floor((element.y - covers.y) / down) * tile.columns + Math.floor((element.x - covers.x) / across);
  const index = plane.indexAt(element.x, element.y);
  if (!index || !holds(covers, element)) return "";
  const [min = NaN, max = NaN] = [tile.min[cell], tile.max[cell]];
  const single = across * down === 1;
  const troubles = NONFINITE.filter((kind) => tile[kind][cell]);
  const parts = troubles.map((kind) => (single ? "" : `${formatCount(tile[kind][cell]!)} `) + NONFINITE_NAMES[kind]);
  if (!Number.isNaN(min)) parts.push(formatRange(min, max, 7));
  return `${single ? "" : "near "}${formatIndex(index)}: ${parts.join(", ")}`;
}

function Legend({ tile }: { tile: Tile }) {
  const ramp = rampOf(tile);
  const { cold, neutral, warm } = palette.value;
  if (!(ramp.low < ramp.high)) return null;
  const [low, high] = formatApart(ramp.low, ramp.high, 3);
  const stops = Array.from({ length: 17 }, (_, i) => {
    const position = ramp.position(between(ramp.low, ramp.high, i / 16));
    return mix(neutral, position < 0 ? cold : warm, Math.abs(position));
  });
  return (
    <>
      {low}
      <span class="ramp" style={{ background: `linear-gradient(90deg, ${stops.join()})` }} />
      {high}
    </>
  );
}

export function HeatMap({ source, plane, cursor, jumps, tolerance, onCursor }: Props) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const screen = useSize(canvas);
  const [zoomed, setZoomed] = useState<Box>();
  const [hovered, setHovered] = useState<Point>();
  const box = zoomed ?? plane.whole;
  const { data, error, outdated } = useQuery(
    [source, plane.slice, box, screen],
    (abort) => fetchTile(source, plane, box, screen, abort),
    screen.width > 0,
  );
  const [cellWidth, cellHeight] = [screen.width / box.width, screen.height / box.height];
  const place = cursor && plane.placeOf(cursor);
  const colors = palette.value;

  const [seenJumps, setSeenJumps] = useState(jumps);
  if (jumps !== seenJumps && place) {
    setSeenJumps(jumps);
    const inView = holds({ ...box, width: box.width - 1, height: box.height - 1 }, place);
    if (!inView || Math.min(cellWidth, cellHeight) < CELL_PIXELS) setZoomed(plane.around(place.x, place.y, CLOSE_UP));
  }

  useLayoutEffect(() => {
    const pen = freshPen(canvas.current!, screen);
    const toScreen = ({ x, y, width, height }: Box) => ({
      x: (x - box.x) * cellWidth,
      y: (y - box.y) * cellHeight,
      width: width * cellWidth,
      height: height * cellHeight,
    });
    if (data) paintTile(pen, screen, toScreen(data.covers), data.tile, tolerance, colors);
    if (!place) return;
    const { x, y, width, height } = toScreen({ ...place, width: 1, height: 1 });
    const [wider, taller] = [Math.max(0, 18 - width), Math.max(0, 18 - height)];
    pen.strokeStyle = colors.text;
    pen.lineWidth = 2;
    pen.strokeRect(x - wider / 2 + 1, y - taller / 2 + 1, width + wider - 2, height + taller - 2);
    // eslint-disable-next-line react-hooks/exhaustive-deps -- boxes and places are made afresh at each render
  }, [data, screen, zoomed, place?.x, place?.y, tolerance, colors]);

  const elementAt = ({ x, y }: Point) => ({
    x: box.x + clamp(Math.floor(x / cellWidth), 0, box.width - 1),
    y: box.y + clamp(Math.floor(y / cellHeight), 0, box.height - 1),
  });
  const goTo = ({ x, y }: Point) => {
    const index = plane.indexAt(x, y);
    if (index) onCursor(index);
  };
  const zoom = (factor: number, { x, y }: Point) => {
    const next = plane.zoom(box, factor, x / screen.width, y / screen.height);
    setZoomed(next.width * next.height < plane.whole.width * plane.whole.height ? next : undefined);
  };
  const step = (right: number, down: number) => () => {
    const next = plane.window({
      x: place ? place.x + right : box.x,
      y: place ? place.y + down : box.y,
      width: 1,
      height: 1,
    });
    const [x, y] = [clamp(box.x, next.x - box.width + 1, next.x), clamp(box.y, next.y - box.height + 1, next.y)];
    if (zoomed) setZoomed({ ...box, x, y });
    goTo(next);
  };
  const focus = place
    ? { x: (place.x + 0.5 - box.x) * cellWidth, y: (place.y + 0.5 - box.y) * cellHeight }
    : { x: 0, y: 0 };
  const onKeyDown = handleKeys({
    ArrowUp: step(0, -1),
    ArrowDown: step(0, 1),
    ArrowLeft: step(-1, 0),
    ArrowRight: step(1, 0),
    "+": () => zoom(ZOOM_STEP, focus),
    "=": () => zoom(ZOOM_STEP, focus),
    "-": () => zoom(1 / ZOOM_STEP, focus),
  });
  const pointer = useDrag(
    () => (right, down) =>
      zoomed && setZoomed(plane.window({ ...box, x: box.x - right / cellWidth, y: box.y - down / cellHeight })),
    (event) => goTo(elementAt(pointOf(event))),
    (point) => setHovered(elementAt(point)),
  );
  const onWheel = (event: WheelEvent) => {
    event.preventDefault();
    zoom(ZOOM_STEP ** -clamp(event.deltaY / 60, -1, 1), pointOf(event));
  };

  const { cellRows = 1n, cellColumns = 1n } = data?.tile ?? {};
  const grain =
    cellRows * cellColumns > 1
      ? `a cell is the extreme of ${cellRows}×${cellColumns}`
      : plane.wrap
        ? `rows of ${formatCount(plane.wrap)}`
        : "";
  return (
    <>
      <div class="heat">
        <canvas
          ref={canvas}
          tabIndex={0}
          role="img"
          aria-label="Heat map"
          aria-busy={!data || outdated}
          onPointerLeave={() => setHovered(undefined)}
          {...pointer}
          {...{ onKeyDown, onWheel }}
        />
      </div>
      <p class="scale" aria-busy={outdated}>
        {data && <Legend tile={data.tile} />}
        <span class="cut grow right">{error ?? (data && hovered ? describeCell(data, plane, hovered) : grain)}</span>
        <OwnStep info={data?.tile.info} />
        {zoomed && (
          <button class="link" onClick={() => setZoomed(undefined)}>
            Show all
          </button>
        )}
      </p>
    </>
  );
}
