import assert from "node:assert/strict";
import { test } from "node:test";
import { bringIntoView, toScene, toScreen, zoomAt } from "../../../client-web/src/graph/camera";
import { holds, overlaps } from "../../../client-web/src/graph/geometry";
import { layOut } from "../../../client-web/src/graph/layout";
import { buildScene, findSharings } from "../../../client-web/src/graph/program";
import { Placer } from "../../../client-web/src/graph/scene";
import { NETWORK, labels, random, treeOf } from "./graphs";

const direct = async (request) => layOut(request);

test("in random graphs, siblings never overlap and lie inside their group", async () => {
  for (let seed = 1; seed <= 12; seed++) {
    const below = random(seed);
    const names = ["x"];
    const lines = Array.from({ length: 40 }, (_, i) => {
      const inputs = [names.at(-1 - below(Math.min(3, names.length))), names[below(names.length)]];
      // Scopes are dealt at random, so groups feed each other in cycles.
      names.push(`${["", "a/", "a/b/", "c/"][below(4)]}Add_${i}`);
      return `${names.at(-1)} = Add ${inputs.join(" ")}`;
    });
    const tree = treeOf(lines);
    const open = new Set(tree.items.filter(({ children }) => children.length));
    const scene = await buildScene(new Placer(direct), [tree], open);
    const shapes = scene.shapes.filter(({ item }) => item);
    assert.equal(shapes.length, tree.items.length);
    for (const shape of shapes.slice(1)) {
      const parent = shapes.find(({ item }) => item === shape.item.parent);
      assert.ok(holds(parent, shape) && holds(parent, { x: shape.x + shape.width, y: shape.y + shape.height }));
      const siblings = shapes.filter((other) => other !== shape && other.item.parent === shape.item.parent);
      assert.ok(!siblings.some((other) => overlaps(other, shape)), `seed ${seed}`);
    }
    assert.ok(scene.wires.every(({ points }) => points.every(({ x, y }) => Number.isFinite(x + y))));
  }
});

test("a dense group keeps every edge, each pointing down", () => {
  const below = random(7);
  const boxes = Array(200).fill({ width: 60, height: 26 });
  const edges = boxes
    .slice(1)
    .flatMap((_, i) => [...new Set([i, below(i), below(i)])].map((from) => ({ from, to: i + 1, labelled: true })));
  const { routes } = layOut({ boxes, edges });
  assert.equal(routes.length, edges.length);
  assert.ok(routes.every(({ points }) => points[0].y < points.at(-1).y));
});

test("opening a group lays out only it and the groups around it", async () => {
  const tree = treeOf(NETWORK);
  let layouts = 0;
  const placer = new Placer((request) => (layouts++, direct(request)));
  const [net, a, b] = ["net", "net/a", "net/b"].map((name) => tree.findGroup(name));
  const folded = await buildScene(placer, [tree], new Set());
  assert.deepEqual(labels(folded.shapes), ["main", "x", "net", "Softmax", "Softmax"]);
  await buildScene(placer, [tree], new Set([net, a]));
  layouts = 0;
  await buildScene(placer, [tree], new Set([net, a, b]));
  assert.equal(layouts, 3);
});

test("parameters are grouped by which roots read and update them", () => {
  const train = treeOf(["y = Gemm x w1 w2 w3 w4"], { root: "train", updates: { w1: "y", w2: "y" } });
  const evaluate = treeOf(["y = Gemm x w1 w2 w3"], { root: "eval" });
  const found = findSharings([train, evaluate]).map(({ names, users }) => [names, users.map(({ updates }) => updates)]);
  assert.deepEqual(found, [
    [
      ["w1", "w2"],
      [true, false],
    ],
    [["w3"], [false, false]],
  ]);
});

test("the camera zooms about the pointer, and moves only for what is out of view", () => {
  const [camera, screen, pointer] = [
    { x: 10, y: 20, zoom: 1 },
    { width: 400, height: 300 },
    { x: 100, y: 50 },
  ];
  assert.deepEqual(toScene(zoomAt(camera, pointer, 2), pointer), { x: 110, y: 70 });
  assert.deepEqual(bringIntoView(camera, { x: 100, y: 100, width: 50, height: 20 }, screen), camera);
  const far = { x: 5000, y: 9000, width: 50, height: 20 };
  assert.deepEqual(toScreen(bringIntoView(camera, far, screen), far), { x: 175, y: 140, width: 50, height: 20 });
});
