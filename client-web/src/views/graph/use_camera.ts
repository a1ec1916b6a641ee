// Moves the camera when the scene, the screen or the selection changes, and otherwise leaves it to the user.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { READABLE_ZOOM, bringIntoView, confine, fit, toScreen } from "../../graph/camera";
import type { Camera } from "../../graph/camera";
import { centre } from "../../graph/geometry";
import type { Box, Size } from "../../graph/geometry";
import { HEADER_HEIGHT } from "../../graph/scene";
import type { Shape } from "../../graph/scene";
import type { Item } from "../../graph/tree";
import { openGroups, setOpen, shownTrees } from "../../state/graphs";
import type { ShownScene } from "../../state/graphs";
import { shapeOf } from "../../state/marks";
import { revealing, selected } from "../../state/selection";

export function useCamera(scene: ShownScene, screen: Size) {
  const [camera, setCamera] = useState<Camera>({ x: 0, y: 0, zoom: 1 });
  /** The roots that the camera was last fitted to. */
  const fitted = useRef<ShownScene["trees"]>();
  /** A group that is opening or folding, and where on screen it has to stay. */
  const anchor = useRef<{ item: Item; was: Box }>();
  const width = useRef(screen.width);
  const move = (change: (old: Camera) => Camera) => setCamera((old) => confine(change(old), scene, screen));

  const settled = scene.open === openGroups.value && scene.trees === shownTrees.value && screen.width > 0;
  const chosen = selected.value;
  const reveal = revealing.value;
  useLayoutEffect(() => {
    if (!settled) return;
    const resized = width.current !== screen.width;
    width.current = screen.width;
    if (fitted.current !== scene.trees) {
      fitted.current = scene.trees;
      setCamera(fit({ x: 0, y: 0, width: scene.width, height: scene.height }, screen, READABLE_ZOOM));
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
      fitted.current = undefined;
      openGroups.value = new Set();
    },
  };
}
