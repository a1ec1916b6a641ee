// Which part of the scene is on screen. A camera is the scene's point at the top left corner, and a zoom.
import { clamp } from "../format";
import { centre } from "./geometry";
import type { Box, Point, Size } from "./geometry";

export interface Camera extends Point {
  readonly zoom: number;
}

const MARGIN = 20;
/** Below this, names are hard to read. */
export const READABLE_ZOOM = 0.7;
const COMFORTABLE_ZOOM = 0.9;

export function toScene({ x, y, zoom }: Camera, point: Point): Point {
  return { x: x + point.x / zoom, y: y + point.y / zoom };
}

export function toScreen({ x, y, zoom }: Camera, box: Box): Box {
  return { x: (box.x - x) * zoom, y: (box.y - y) * zoom, width: box.width * zoom, height: box.height * zoom };
}

export function visibleBox({ x, y, zoom }: Camera, screen: Size): Box {
  return { x, y, width: screen.width / zoom, height: screen.height / zoom };
}

export function pan({ x, y, zoom }: Camera, right: number, down: number): Camera {
  return { x: x + right / zoom, y: y + down / zoom, zoom };
}

export function zoomAt(camera: Camera, point: Point, factor: number): Camera {
  const zoom = clamp(camera.zoom * factor, Math.min(camera.zoom, 0.02), 3);
  const fixed = toScene(camera, point);
  return { x: fixed.x - point.x / zoom, y: fixed.y - point.y / zoom, zoom };
}

/** Shows all of `box`, or its top left where that would take a zoom below `least`. */
export function fit(box: Box, screen: Size, least = 0): Camera {
  const across = (screen.width - 2 * MARGIN) / box.width;
  const whole = Math.min(across, (screen.height - 2 * MARGIN) / box.height);
  const zoom = whole >= least ? Math.min(whole, 1.1) : clamp(across, least, COMFORTABLE_ZOOM);
  const middle = centre(box);
  const y = Math.min(middle.y - screen.height / 2 / zoom, box.y - MARGIN / zoom);
  return { x: Math.min(middle.x - screen.width / 2 / zoom, box.x - MARGIN / zoom), y, zoom };
}

/** Leaves the camera alone when `box` is already well in view. A small box gets room for its neighbours. */
export function bringIntoView(camera: Camera, box: Box, screen: Size, least = COMFORTABLE_ZOOM): Camera {
  const zoom = Math.max(camera.zoom, least);
  const shown = toScreen(camera, box);
  const inView = (start: number, length: number, room: number) => {
    const margin = length < room / 3 ? room / 6 : MARGIN / 2;
    return zoom === camera.zoom && start >= margin && start + length <= room - margin;
  };
  const middle = centre(box);
  return {
    x: inView(shown.x, shown.width, screen.width) ? camera.x : middle.x - screen.width / 2 / zoom,
    y: inView(shown.y, shown.height, screen.height)
      ? camera.y
      : Math.min(middle.y - screen.height / 2 / zoom, box.y - (2 * MARGIN) / zoom),
    zoom,
  };
}

/** Keeps some of the scene on screen, so that nobody gets lost in empty space. */
export function confine(camera: Camera, scene: Size, screen: Size): Camera {
  const { width, height } = visibleBox(camera, screen);
  const x = clamp(camera.x, -0.85 * width, scene.width - 0.15 * width);
  return { x, y: clamp(camera.y, -0.85 * height, scene.height - 0.15 * height), zoom: camera.zoom };
}
