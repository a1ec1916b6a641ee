// A page of images, or of a feature map's channels.
import { useLayoutEffect, useRef } from "preact/hooks";
import { classify, drawGlyph, freshPen, parseColor } from "../../draw";
import type { Nonfinite } from "../../draw";
import { formatCount, formatNumber } from "../../format";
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

const GAP = 4;
const PAGE = 16;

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
    const firstBad = new Map<Nonfinite, [number, number]>();
    for (let y = 0; y < rows; y++) {
      for (let x = 0; x < columns; x++) {
        const channels = [0, 1, 2].map((channel) => Number(page.elements[locate(image, y, x, channel)]));
        const trouble = channels.map(classify).find(Boolean);
        if (trouble && !firstBad.has(trouble)) firstBad.set(trouble, [x, y]);
        const rgb = trouble
          ? parseColor(colors[trouble])
          : channels.map((value) => (255 * (value - min)) / (max - min));
        pixels.data.set([...rgb, 255], 4 * (y * columns + x));
      }
    }
    const small = Object.assign(document.createElement("canvas"), { width: columns, height: rows });
    small.getContext("2d")!.putImageData(pixels, 0, 0);
    const pen = freshPen(canvas.current!, { width: columns * scale, height: rows * scale });
    pen.imageSmoothingEnabled = scale < 1;
    pen.drawImage(small, 0, 0, columns * scale, rows * scale);
    for (const [kind, [x, y]] of firstBad) drawGlyph(pen, kind, (x + 0.5) * scale, (y + 0.5) * scale, 6, colors[kind]);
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
  const { data, error } = useQuery([source, slice], (abort) => readElements(source, slice, abort));

  const shown = data ? Number(data.info.shape[list] ?? 1) : 0;
  const images = [...Array(shown).keys()];
  const side = Math.floor(
    Math.max(1, ...images.map((i) => Math.min(width / (i + 1), height / Math.ceil(shown / (i + 1))) - GAP)),
  );
  const { min = NaN, max = NaN } = data?.info.summary ?? {};
  return (
    <>
      <div class="images" ref={holder}>
        {data && images.map((image) => <Picture key={image} page={data} {...{ layout, image, side }} />)}
      </div>
      <p class="scale">
        <span class="cut grow">
          {error ?? `black ${formatNumber(min, 3)}, white ${formatNumber(max, 3)}`}
          {stride > 1 && `, one pixel in ${stride}×${stride}`}
        </span>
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
