import type { RefObject } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Point, Size } from "../graph/geometry";

export function useSize(element: RefObject<HTMLElement>): Size {
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const measure = () => {
      const { clientWidth: width = 0, clientHeight: height = 0 } = element.current ?? {};
      setSize((old) => (old.width === width && old.height === height ? old : { width, height }));
    };
    const observer = new ResizeObserver(measure);
    observer.observe(element.current!);
    measure();
    return () => observer.disconnect();
  }, [element]);
  return size;
}

/** Such as "n", "N", "Shift+F11" or "Ctrl+'". */
function keyName({ key, ctrlKey, metaKey, altKey, shiftKey }: KeyboardEvent): string {
  return `${ctrlKey || metaKey ? "Ctrl+" : ""}${altKey ? "Alt+" : ""}${shiftKey && key.length > 1 ? "Shift+" : ""}${key}`;
}

export type Keys = Readonly<Record<string, (() => void) | undefined>>;

export function handleKeys(keys: Keys): (event: KeyboardEvent) => void {
  return (event) => {
    const action = event.defaultPrevented || event.isComposing ? undefined : keys[keyName(event)];
    if (!action) return;
    event.preventDefault();
    action();
  };
}

/** Keys that work anywhere on the page. In a field that takes typing, only function and Ctrl keys do. */
export function useKeys(keys: Keys): void {
  const latest = useRef(keys);
  latest.current = keys;
  useLayoutEffect(() => {
    const listen = (event: KeyboardEvent) => {
      const typing = (event.target as Element).matches(
        "input:not([type=checkbox]), textarea, select, dialog, dialog *",
      );
      if (!typing || /^Ctrl\+|F\d+$/.test(keyName(event))) handleKeys(latest.current)(event);
    };
    addEventListener("keydown", listen);
    return () => removeEventListener("keydown", listen);
  }, []);
}

export function pointOf({ offsetX, offsetY }: MouseEvent): Point {
  return { x: offsetX, y: offsetY };
}

const DRAG_THRESHOLD = 4;

/** Pointer handlers that tell a drag from a click. `begin` returns what to do with the distance dragged. */
export function useDrag(
  begin: () => (right: number, down: number) => void,
  click: (event: MouseEvent) => void,
  hover: (point: Point) => void,
) {
  const press = useRef<{ from: Point; drag: ReturnType<typeof begin>; moved: boolean }>();
  const dragged = useRef(false);
  return {
    onPointerDown(event: PointerEvent) {
      if (event.button !== 0) return;
      (event.target as Element).setPointerCapture(event.pointerId);
      press.current = { from: pointOf(event), drag: begin(), moved: false };
    },
    onPointerMove(event: PointerEvent) {
      if (!press.current) return hover(pointOf(event));
      const [right, down] = [event.offsetX - press.current.from.x, event.offsetY - press.current.from.y];
      press.current.moved ||= Math.hypot(right, down) > DRAG_THRESHOLD;
      if (press.current.moved) press.current.drag(right, down);
    },
    onLostPointerCapture() {
      dragged.current = !!press.current?.moved;
      press.current = undefined;
    },
    onClick(event: MouseEvent) {
      if (!(press.current?.moved ?? dragged.current)) click(event);
    },
  };
}
