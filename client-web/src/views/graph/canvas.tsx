// The scene on a canvas, with the pointer and keyboard that work on it.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { freshPen } from "../../draw";
import { fit, pan, toScene, toScreen, visibleBox, zoomAt } from "../../graph/camera";
import type { Camera } from "../../graph/camera";
import { centre, holds, overlaps } from "../../graph/geometry";
import type { Point, Size } from "../../graph/geometry";
import { paintScene } from "../../graph/paint";
import { HEADER_HEIGHT, captionOf } from "../../graph/scene";
import type { Shape } from "../../graph/scene";
import { METRICS } from "../../graph/survey";
import { toggleBreakpoint } from "../../state/actions";
import { commands } from "../../state/commands";
import { openGroups } from "../../state/graphs";
import type { ShownScene } from "../../state/graphs";
import { marks } from "../../state/marks";
import { select, selectItem, selectValue } from "../../state/selection";
import { palette } from "../../state/theme";
import { IconButton, Popup } from "../controls";
import { handleKeys, pointOf, useDrag, useKeys, useSize } from "../hooks";
import { showSearch } from "./search";
import { useCamera } from "./use_camera";

const ZOOM_STEP = 1.3;
/** The strip at a node's left edge where a click sets a breakpoint. */
const GUTTER = 8;

/** The innermost shape at a point. An open group counts only by its header. */
function pick({ shapes }: ShownScene, point: Point): Shape | undefined {
  return shapes.findLast(
    (shape) => holds(shape, point) && (shape.kind !== "frame" || point.y < shape.y + HEADER_HEIGHT),
  );
}

/** The nearest item in a direction, favouring those straight ahead. */
function neighbour({ shapes }: ShownScene, from: Shape | undefined, right: number, down: number): Shape | undefined {
  const items = shapes.filter(({ item }) => item?.parent);
  if (!from) return items[0];
  const handle = (shape: Shape) => ({ x: centre(shape).x, y: shape.y });
  const cost = (shape: Shape) => {
    const [x, y] = [handle(shape).x - handle(from).x, handle(shape).y - handle(from).y];
    const ahead = x * right + y * down;
    return ahead > 1 ? ahead + (down ? 0.5 : 4) * Math.abs(x * down + y * right) : Infinity;
  };
  const best = items.reduce((a, b) => (cost(b) < cost(a) ? b : a), from);
  return best === from ? undefined : best;
}

function choose({ tree, item, value, kind }: Shape): void {
  if (item) selectItem(tree, item);
  else if (value >= 0) selectValue(tree, value);
  else if (kind !== "port") showSearch("", "shared");
}

function titleOf({ tree: { graph }, item, value, label }: Shape): string {
  return (graph.nodes[item?.node ?? -1] ?? graph.values[value])?.name ?? (item?.scope || label);
}

/** What is on screen, as text inside the canvas, for those who cannot see it. */
function Transcript({ scene, camera, screen }: { scene: ShownScene; camera: Camera; screen: Size }) {
  const view = visibleBox(camera, screen);
  const { metric, levelOf, selected, here, trail } = marks.value;
  const shapes = scene.shapes.filter((shape) => shape.kind !== "port" && overlaps(shape, view));
  return (
    <ul role="tree">
      {shapes.slice(0, 200).map((shape, i) => (
        <li
          key={i}
          role="treeitem"
          title={titleOf(shape)}
          aria-label={shape.label}
          aria-expanded={shape.item?.children.length ? shape.kind === "frame" : undefined}
          aria-selected={shape === selected}
          aria-current={shape === here}
          aria-description={trail.has(shape) ? "on the cause's path" : undefined}
          data-box={Object.values(toScreen(camera, shape)).map(Math.round).join()}
        >
          {shape.item && captionOf(shape.item)}{" "}
          {!Number.isNaN(levelOf(shape)) && METRICS[metric].format(levelOf(shape))}
        </li>
      ))}
    </ul>
  );
}

export function GraphCanvas({ scene }: { scene: ShownScene }) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const screen = useSize(canvas);
  const { camera, move, toggle, foldAll } = useCamera(scene, screen);
  const [hovered, setHovered] = useState<Shape>();
  const [menu, setMenu] = useState<Point>();
  const [shown, colors] = [marks.value, palette.value];
  useLayoutEffect(() => {
    const frame = requestAnimationFrame(() =>
      paintScene(freshPen(canvas.current!, screen), screen, camera, scene, shown, colors),
    );
    return () => cancelAnimationFrame(frame);
  }, [screen, camera, scene, shown, colors]);

  const zoom = (factor: number) => move((old) => zoomAt(old, centre({ x: 0, y: 0, ...screen }), factor));
  const showAll = () => move(() => fit({ x: 0, y: 0, width: scene.width, height: scene.height }, screen));
  const go = (right: number, down: number) => () => {
    const next = neighbour(scene, shown.selected, right, down);
    if (next) selectItem(next.tree, next.item!, true);
  };
  useKeys({ f: showAll, g: () => canvas.current!.focus() });
  const onKeyDown = handleKeys({
    ArrowUp: go(0, -1),
    ArrowDown: go(0, 1),
    ArrowLeft: go(-1, 0),
    ArrowRight: go(1, 0),
    Enter: () => shown.selected && toggle(shown.selected),
    "+": () => zoom(ZOOM_STEP),
    "=": () => zoom(ZOOM_STEP),
    "-": () => zoom(1 / ZOOM_STEP),
  });

  const click = (event: MouseEvent) => {
    // The first click may have moved things, so a double click's second is not aimed at anything.
    if (event.detail > 1) return;
    const point = toScene(camera, pointOf(event));
    const shape = pick(scene, point);
    if (!shape) return select({});
    const { graph } = shape.tree;
    const node = graph.nodes[shape.item?.node ?? -1];
    if (node && point.x < shape.x + GUTTER) return toggleBreakpoint(graph.root, node.name);
    // Browsing scopes does not bring up the inspector, which would take the graph's room.
    const scope = !node && shape.item?.parent && shape.item.children.length > 0;
    if (!scope || shown.selected) choose(shape);
    toggle(shape);
  };
  const pointer = useDrag(
    () => (right, down) => move(() => pan(camera, -right, -down)),
    click,
    (point) => setHovered(pick(scene, toScene(camera, point))),
  );
  const onWheel = (event: WheelEvent) => {
    event.preventDefault();
    const { deltaX, deltaY, ctrlKey, metaKey, shiftKey } = event;
    const point = pointOf(event);
    if (ctrlKey || metaKey) move((old) => zoomAt(old, point, ZOOM_STEP ** -Math.max(-1, Math.min(1, deltaY / 30))));
    else move((old) => (shiftKey ? pan(old, deltaX + deltaY, 0) : pan(old, deltaX, deltaY)));
  };
  const onContextMenu = (event: MouseEvent) => {
    const shape = pick(scene, toScene(camera, pointOf(event)));
    if (!shape) return;
    event.preventDefault();
    choose(shape);
    if (commands.value.length) setMenu({ x: event.clientX, y: event.clientY });
  };

  return (
    <>
      <canvas
        id="graph"
        ref={canvas}
        tabIndex={0}
        aria-label="Graph"
        title={hovered && titleOf(hovered)}
        class={hovered && "pointing"}
        {...pointer}
        {...{ onKeyDown, onWheel, onContextMenu }}
      >
        <Transcript {...{ scene, camera, screen }} />
      </canvas>
      <div class="zoom">
        <IconButton icon="fold" label="Fold all" disabled={openGroups.value.size === 0} onClick={foldAll} />
        <IconButton icon="minus" label="Zoom out" keys="-" onClick={() => zoom(1 / ZOOM_STEP)} />
        <IconButton icon="plus" label="Zoom in" keys="+" onClick={() => zoom(ZOOM_STEP)} />
        <IconButton icon="fit" label="Fit" keys="f" onClick={showAll} />
      </div>
      {menu && (
        <Popup {...menu} onClose={() => setMenu(undefined)}>
          {commands.value.map(({ label, key, active, disabled, run }) => (
            <button key={key} disabled={disabled} onClick={run}>
              {active ? `Remove ${label.toLowerCase()}` : label} <kbd>{key}</kbd>
            </button>
          ))}
        </Popup>
      )}
    </>
  );
}
