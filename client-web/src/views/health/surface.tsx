// A canvas over the shown steps. A drag or the wheel zooms, and a double click shows all again.
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { freshPen } from "../../draw";
import type { Pen } from "../../draw";
import { clamp } from "../../format";
import type { Point, Size } from "../../graph/geometry";
import { GUTTER, xOf } from "../../health/paint";
import type { Span } from "../../health/sheet";
import { zoomTo } from "../../state/health";
import { address } from "../../state/session";
import { pointOf, useDrag } from "../hooks";

interface Props {
  label: string;
  size: Size;
  span: Span;
  whole: Span;
  /** It is called again only when it is another function. */
  paint: (pen: Pen) => void;
  onHover: (step: number | undefined, y: number) => void;
  onClick: (step: number, y: number) => void;
  children?: ComponentChildren;
}

export function Surface({ label, size, span, whole, paint, onHover, onClick, children }: Props) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const hovered = useRef<Point>({ x: 0, y: 0 });
  const [brush, setBrush] = useState<readonly [number, number]>();
  useLayoutEffect(() => {
    if (size.width > GUTTER) paint(freshPen(canvas.current!, size));
  }, [paint, size]);

  const stepAt = (x: number) =>
    clamp(Math.floor(span[0] + ((x - GUTTER) / (size.width - GUTTER)) * (span[1] - span[0])), span[0], span[1] - 1);
  const drag = useDrag(
    () => {
      const { x } = hovered.current;
      return (right) => setBrush([stepAt(Math.min(x, x + right)), stepAt(Math.max(x, x + right)) + 1]);
    },
    (event) => event.detail < 2 && onClick(stepAt(event.offsetX), event.offsetY),
    (point) => onHover(stepAt((hovered.current = point).x), point.y),
  );
  const onPointerUp = () => {
    if (brush) zoomTo(brush);
    setBrush(undefined);
  };
  const onWheel = (event: WheelEvent) => {
    const { scrollHeight, clientHeight } = canvas.current!.parentElement!.parentElement!;
    if (scrollHeight > clientHeight + 1 && !event.ctrlKey) return;
    event.preventDefault();
    const [step, factor] = [stepAt(pointOf(event).x), 1.5 ** clamp(event.deltaY / 100, -1, 1)];
    const round = factor > 1 ? Math.ceil : Math.floor;
    const first = Math.max(whole[0], step - round((step - span[0]) * factor + 0.01));
    const end = Math.min(whole[1], step + 1 + round((span[1] - step - 1) * factor + 0.01));
    zoomTo(first < end && end - first < whole[1] - whole[0] ? [first, end] : undefined);
  };
  const band = ([first, end]: Span, name: string) => {
    const left = xOf(first, span, size.width);
    return (
      first >= span[0] &&
      end <= span[1] && <i class={name} style={{ left, width: xOf(end, span, size.width) - left }} />
    );
  };
  const mark = Number(address.value.mark);
  return (
    <div class="surface" style={{ height: size.height }}>
      <canvas
        ref={canvas}
        role="img"
        aria-label={label}
        {...{ ...drag, onPointerUp, onWheel }}
        onPointerLeave={() => onHover(undefined, 0)}
        onDblClick={() => zoomTo(undefined)}
      />
      {band([mark, mark + 1], "marked")}
      {brush && band(brush, "brush")}
      {children}
    </div>
  );
}
