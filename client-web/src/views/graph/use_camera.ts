// Moves the camera when the scene, the screen or the selection changes, and otherwise leaves it to the user.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { READABLE_ZOOM, bringIntoView, confine, fit, toScreen, visibleBox } from "../../graph/camera";
import type { Camera } from "../../graph/camera";
import { centre, overlaps } from "../../graph/geometry";
import type { Box, Size } from "../../graph/geometry";
import { counterpart } from "../../graph/regrow";
import { HEADER_HEIGHT } from "../../graph/scene";
import type { Shape } from "../../graph/scene";
import type { Item } from "../../graph/tree";
import { openGroups, setOpen, shownTrees } from "../../state/graphs";
import type { ShownScene } from "../../state/graphs";
import { shapeOf } from "../../state/marks";
import { revealing, selected } from "../../state/selection";

/** Keeps what is nearest the middle of the screen where it is, when the same roots are laid out anew. */
function holdPlace(camera: Camera, screen: Size, old: ShownScene, grown: ShownScene): Camera {
  const view = visibleBox(camera, screen);
  const distance = (shape: Shape) => Math.hypot(centre(shape).x - centre(view).x, centre(shape).y - centre(view).y);
  const cards = old.shapes.filter((shape) => shape.kind === "card" && overlaps(shape, view));
  for (const was of cards.sort((a, b) => distance(a) - distance(b))) {
    const tree = grown.trees.find(({ graph }) => graph.root === was.tree.graph.root);
    const is = shapeOf(tree && counterpart(was.item!, was.tree, tree));
    if (is) return { x: camera.x + centre(is).x - centre(was).x, y: camera.y + is.y - was.y, zoom: camera.zoom };
  }
  return confine(camera, grown, screen);
}

export function useCamera(scene: ShownScene, screen: Size) {
  const [camera, setCamera] = useState<Camera>({ x: 0, y: 0, zoom: 1 });
  /** The scene that the camera was last set for. */
  const last = useRef<ShownScene>();
  /** Whether the user has chosen a place. Until then, a graph that grows is fitted again. */
  const placed = useRef(false);
  /** A group that is opening or folding, and where on screen it has to stay. */
  const anchor = useRef<{ item: Item; was: Box }>();
  const width = useRef(screen.width);
  const move = (change: (old: Camera) => Camera) => {
    placed.current = true;
    setCamera((old) => confine(change(old), scene, screen));
  };

  const settled = scene.open === openGroups.value && scene.trees === shownTrees.value && screen.width > 0;
  const chosen = selected.value;
  const reveal = revealing.value;
  useLayoutEffect(() => {
    if (!settled) return;
    const resized = width.current !== screen.width;
    width.current = screen.width;
    const before = last.current;
    last.current = scene;
    if (before?.trees !== scene.trees) {
      const grew = before && before.choice === scene.choice && (placed.current || !!chosen || scene.open.size > 0);
      if (grew) setCamera((old) => holdPlace(old, screen, before, scene));
      else setCamera(fit({ x: 0, y: 0, width: scene.width, height: scene.height }, screen, READABLE_ZOOM));
    }
    const { item, was } = anchor.current ?? {};
    const toggled = shapeOf(item);
    anchor.current = undefined;
    if (toggled && was) {
      setCamera(({ zoom }) => {
        const held = { x: centre(toggled).x - centre(was).x / zoom, y: toggled.y - was.y / zoom, zoom };
        return toggled.kind === "frame"
          ? bringIntoView(held, toggled, screen, READABLE_ZOOM)
          : confine(held, scene, screen);
      });
    }
    const goal = shapeOf(chosen?.item);
    if (goal && (reveal || resized)) {
      setCamera((old) =>
        bringIntoView(
          old,
          goal.kind === "frame" ? { ...goal, height: HEADER_HEIGHT } : goal,
          screen,
          reveal ? undefined : 0,
        ),
      );
      revealing.value = false;
    }
  }, [settled, scene, screen, chosen, reveal]);

  return {
    camera,
    move,
    toggle: (shape: Shape) => {
      const { item, kind } = shape;
      if (!item?.parent || !item.children.length) return;
      anchor.current = { item, was: toScreen(camera, shape) };
      setOpen([item], kind !== "frame");
    },
    foldAll: () => {
      last.current = undefined;
      openGroups.value = new Set();
    },
  };
}
