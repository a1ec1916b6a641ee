// A page of images, or of a feature map's channels.
import { useLayoutEffect, useRef } from "preact/hooks";
import { classify, freshPen, markerPainter, parseColor } from "../../draw";
import type { Nonfinite } from "../../draw";
import { formatApart, formatCount } from "../../format";
import type { TensorInfo } from "../../protocol";
import { useQuery } from "../../state/query";
import { palette } from "../../state/theme";
import type { Elements } from "../../tensor/elements";
import { readElements } from "../../tensor/fetch";
import type { Source } from "../../tensor/fetch";
import { imageSlice, pixelLocator } from "../../tensor/images";
import type { ImageLayout } from "../../tensor/images";
import type { Plane } from "../../tensor/plane";
import { IconButton } from "../controls";
import { useSize } from "../hooks";
import { OwnStep } from "./own_step";

const GAP = 4;
const PAGE = 16;
const GREY = 128;

interface PictureProps {
  page: { info: TensorInfo; elements: Elements };
  layout: ImageLayout;
  image: number;
  /** Of the longer side, on screen. */
  side: number;
}

function Picture({ page, layout, image, side }: PictureProps) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const colors = palette.value;
  const [columns, rows] = [Number(page.info.shape[layout.across]), Number(page.info.shape[layout.down])];
  const scale = side / Math.max(columns, rows);
  useLayoutEffect(() => {
    const { min, max } = page.info.summary!;
    const locate = pixelLocator(page.info.shape.map(Number), layout);
    const pixels = new ImageData(columns, rows);
    const bad: [Nonfinite, number, number][] = [];
    for (let y = 0; y < rows; y++) {
      for (let x = 0; x < columns; x++) {
        const channels = [0, 1, 2].map((channel) => Number(page.elements[locate(image, y, x, channel)]));
        const trouble = channels.map(classify).find(Boolean);
        if (trouble) bad.push([trouble, x, y]);
        const rgb = trouble
          ? parseColor(colors[trouble])
          : channels.map((value) => (min < max ? 255 * ((value / 2 - min / 2) / (max / 2 - min / 2)) : GREY));
        pixels.data.set([...rgb, 255], 4 * (y * columns + x));
      }
    }
    const small = Object.assign(document.createElement("canvas"), { width: columns, height: rows });
    small.getContext("2d")!.putImageData(pixels, 0, 0);
    const screen = { width: columns * scale, height: rows * scale };
    const pen = freshPen(canvas.current!, screen);
    pen.imageSmoothingEnabled = scale < 1;
    pen.drawImage(small, 0, 0, columns * scale, rows * scale);
    const mark = markerPainter(pen, screen, colors);
    for (const [kind, x, y] of bad) mark(kind, (x + 0.5) * scale, (y + 0.5) * scale);
  }, [page, layout, image, columns, rows, scale, colors]);
  return (
    <canvas
      ref={canvas}
      role="img"
      aria-label={`Image ${image}`}
      style={{ width: columns * scale, height: rows * scale }}
    />
  );
}

interface Props {
  source: Source;
  plane: Plane;
  layout: ImageLayout;
  cursor: readonly number[];
  onCursor: (index: readonly number[]) => void;
}

export function Images({ source, plane: { shape }, layout, cursor, onCursor }: Props) {
  const holder = useRef<HTMLDivElement>(null);
  const { width, height } = useSize(holder);
  const list = layout.list ?? -1;
  const total = shape[list] ?? 1;

  const first = Math.floor((cursor[list] ?? 0) / PAGE) * PAGE;
  const start = (index: number) => cursor.map((at, axis) => (axis === list ? index : at));
  const { slice, stride } = imageSlice(shape, layout, start(first), PAGE);
  const { data, error, outdated } = useQuery([source, slice], (abort) => readElements(source, slice, abort));

  const shown = data ? Number(data.info.shape[list] ?? 1) : 0;
  const images = [...Array(shown).keys()];
  const side = Math.floor(
    Math.max(1, ...images.map((i) => Math.min(width / (i + 1), height / Math.ceil(shown / (i + 1))) - GAP)),
  );
  const { min = NaN, max = NaN } = data?.info.summary ?? {};
  const [black, white] = formatApart(min, max, 3);
  const shades = min < max ? `black ${black}, white ${white}` : min === max ? `grey ${white}` : "";
  return (
    <>
      <div class="images" ref={holder} aria-busy={outdated}>
        {data && images.map((image) => <Picture key={image} page={data} {...{ layout, image, side }} />)}
      </div>
      <p class="scale" aria-busy={outdated}>
        <span class="cut grow">
          {error ?? shades}
          {stride > 1 && `, one pixel in ${stride}×${stride}`}
        </span>
        <OwnStep info={data?.info} />
        {total > PAGE && (
          <>
            {first}–{first + shown - 1} of {formatCount(total)}
            <IconButton
              icon="left"
              label="Previous images"
              disabled={first === 0}
              onClick={() => onCursor(start(first - PAGE))}
            />
            <IconButton
              icon="right"
              label="Next images"
              disabled={first + PAGE >= total}
              onClick={() => onCursor(start(first + PAGE))}
            />
          </>
        )}
      </p>
    </>
  );
}
