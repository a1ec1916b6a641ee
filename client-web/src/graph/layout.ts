// Places the children of one group from top to bottom. Plain data in and out, since it runs in a worker.
import { graphlib, layout } from "@dagrejs/dagre";
import type { Box, Point, Size } from "./geometry";

export interface LayoutRequest {
  readonly boxes: readonly Size[];
  readonly edges: readonly { from: number; to: number; labelled: boolean }[];
}

export interface Route {
  readonly points: readonly Point[];
  readonly label?: Point;
}

export interface Layout extends Size {
  readonly boxes: readonly Box[];
  readonly routes: readonly Route[];
}

export const LABEL: Size = { width: 84, height: 13 };

/** dagre's time goes to the ranks that edges cross. Edges past this many crossings are drawn directly. */
const CROSSING_BUDGET = 700;

function chooseRoutedEdges({ boxes, edges }: LayoutRequest): Set<number> {
  // Ranks by longest path. Groups can feed each other in a cycle, which the edge that closes it does not lengthen.
  const sources = boxes.map((): number[] => []);
  for (const { from, to } of edges) sources[to]!.push(from);
  const ranks: number[] = [];
  const rank = (box: number): number => {
    if (ranks[box] === undefined) {
      ranks[box] = 0;
      ranks[box] = Math.max(0, ...sources[box]!.map((source) => rank(source) + 1));
    }
    return ranks[box];
  };
  const spans = edges.map(({ from, to }) => Math.max(1, Math.abs(rank(to) - rank(from))));
  const routed = new Set<number>();
  const anchored = new Set<number>();
  let spent = 0;
  for (const edge of [...spans.keys()].sort((a, b) => spans[a]! - spans[b]!)) {
    const { to } = edges[edge]!;
    if (anchored.has(to) && (spent += spans[edge]!) > CROSSING_BUDGET) continue;
    anchored.add(to);
    routed.add(edge);
  }
  return routed;
}

export function layOut(request: LayoutRequest): Layout {
  const graph = new graphlib.Graph();
  graph.setGraph({ nodesep: 24, ranksep: 22, edgesep: 10 });
  request.boxes.forEach(({ width, height }, box) => graph.setNode(`n${box}`, { width, height }));
  const routed = chooseRoutedEdges(request);
  request.edges.forEach(({ from, to, labelled }, edge) => {
    if (routed.has(edge)) graph.setEdge(`n${from}`, `n${to}`, labelled ? { ...LABEL, labelpos: "c" } : {});
  });
  layout(graph);

  const boxes = request.boxes.map(({ width, height }, box) => {
    const { x, y } = graph.node(`n${box}`);
    return { x: x - width / 2, y: y - height / 2, width, height };
  });
  const routes = request.edges.map(({ from, to, labelled }, edge): Route => {
    const [source, sink] = [boxes[from]!, boxes[to]!];
    const found = routed.has(edge) ? (graph.edge(`n${from}`, `n${to}`) as Point & { points: Point[] }) : undefined;
    const bends = found?.points.slice(1, -1) ?? [];
    // Edges leave and arrive upright, on the side that faces their way, where dagre would aim at centres.
    const touch = (box: Box, toward: Point): Point => {
      const reach = Math.max(0, box.width / 2 - 14);
      const middle = box.x + box.width / 2;
      const x = middle + Math.max(-reach, Math.min(reach, (toward.x - middle) * (box.height > 100 ? 1 : 0.35)));
      return { x, y: toward.y > box.y ? box.y + box.height : box.y };
    };
    return {
      points: [touch(source, bends[0] ?? sink), ...bends, touch(sink, bends.at(-1) ?? source)],
      label: found && labelled ? { x: found.x, y: found.y } : undefined,
    };
  });
  const { width = 0, height = 0 } = boxes.length ? graph.graph() : {};
  return { width, height, boxes, routes };
}
