import assert from "node:assert/strict";
import { test } from "node:test";
import { decodeElements } from "../../../client-web/src/tensor/elements";
import { rampOf } from "../../../client-web/src/tensor/heat";
import { imageLayout, imageSlice, pixelLocator } from "../../../client-web/src/tensor/images";
import { Plane, product, unravel } from "../../../client-web/src/tensor/plane";
import { random } from "./graphs";

test("narrow floats decode as their formats define", () => {
  const decode = (dtype, bits) => Array.from(decodeElements(dtype, bits.buffer));
  assert.deepEqual(decode("float16", Uint16Array.of(0x3c00, 0x7bff, 0x0001, 0xfc00, 0x7e00)), [
    1,
    65504,
    2 ** -24,
    -Infinity,
    NaN,
  ]);
  assert.deepEqual(decode("bfloat16", Uint16Array.of(0xc020, 0x7f80)), [-2.5, Infinity]);
  assert.deepEqual(decode("float8_e4m3fn", Uint8Array.of(0x7e, 0x7f, 0xff)), [448, NaN, NaN]);
  assert.deepEqual(decode("float8_e5m2fnuz", Uint8Array.of(0x7f, 0x80)), [57344, NaN]);
  assert.deepEqual(decode("float4_e2m1fn", Uint8Array.of(0x7, 0x9)), [6, -0.5]);
  assert.deepEqual(decode("int64", BigInt64Array.of(2n ** 62n + 1n)), [2n ** 62n + 1n]);
});

test("a plane stacks leading axes, drops fixed ones and wraps long vectors", () => {
  const size = ({ whole }) => [whole.height, whole.width];
  assert.deepEqual(size(new Plane([2, 3, 5, 1], [], false)), [6, 5]);
  assert.deepEqual(size(new Plane([2, 3, 5], [undefined, 1], true)), [5, 2]);
  assert.equal(new Plane([2, 3, 1, 5], [undefined, 2], false).slice, ":,2,0,:");
  const vector = new Plane([1, 1000], [], false);
  assert.deepEqual(size(vector), [32, 32]);
  assert.deepEqual([vector.indexAt(7, 31), vector.indexAt(8, 31)], [[0, 999], undefined]);
});

test("every element has one place on its plane", () => {
  const below = random(3);
  for (let round = 0; round < 300; round++) {
    const shape = Array.from({ length: 1 + below(4) }, () => 1 + below(below(4) ? 5 : 400));
    const index = unravel(below(product(shape)), shape);
    const plane = new Plane(
      shape,
      index.map((at) => (below(3) ? undefined : at)),
      below(2) === 1,
    );
    const { x, y } = plane.placeOf(index);
    assert.ok(x < plane.whole.width && y < plane.whole.height);
    assert.deepEqual(plane.indexAt(x, y), index);
  }
});

test("zooming stays inside the plane and can be undone", () => {
  const plane = new Plane([1000, 10], [], false);
  const close = plane.zoom(plane.whole, 10, 1, 1);
  assert.deepEqual(close, { x: 0, y: 900, width: 10, height: 100 });
  assert.deepEqual(plane.zoom(close, 0.01, 0, 0), plane.whole);
  assert.deepEqual(plane.around(9, 0, 16), { x: 0, y: 0, width: 10, height: 16 });
});

test("colours diverge from zero only when values straddle it", () => {
  const positions = (min, max) => [min, max].map(rampOf({ min: [NaN, min], max: [NaN, max] }).position);
  assert.deepEqual(
    [positions(-1, 4), positions(5, 7), positions(-7, -5)],
    [
      [-0.25, 1],
      [0, 1],
      [-1, 0],
    ],
  );
});

test("images are recognised with their channels first or last", () => {
  assert.deepEqual(imageLayout([8, 3, 32, 32]), { down: 2, across: 3, color: 1, list: 0 });
  assert.deepEqual(imageLayout([480, 640, 3]), { down: 0, across: 1, color: 2, list: undefined });
  assert.deepEqual(imageLayout([2, 64, 7, 7]), { down: 2, across: 3, color: undefined, list: 1 });
  for (const shape of [
    [64, 64],
    [1, 16, 384],
    [8, 16, 32],
  ])
    assert.equal(imageLayout(shape), undefined);
  const maps = [2, 64, 600, 600];
  assert.equal(imageSlice(maps, imageLayout(maps), [1, 12, 0, 0], 12).slice, "1:2,12:24,::3,::3");
  assert.equal(pixelLocator([2, 3, 4, 5], imageLayout([2, 3, 4, 5]))(1, 2, 3, 1), 60 + 20 + 10 + 3);
});
