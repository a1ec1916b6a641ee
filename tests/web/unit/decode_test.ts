import assert from "node:assert/strict";
import { test } from "node:test";
import { fromBinary } from "@bufbuild/protobuf";
import { decodeGraphPart, decodeSurveyPart } from "../../../client-web/src/graph/decode";
import { GraphPartSchema, SurveyPartSchema } from "../../../client-web/src/protocol";
import { encode, random } from "./graphs";

/** Every field that `ours` has equals the general decoder's, which gives 64-bit numbers as bigints. */
function assertAgrees(ours, theirs) {
  if (typeof ours !== "object") return assert.equal(ours, typeof ours === "number" ? Number(theirs) : theirs);
  assert.equal(ours.length, theirs.length);
  const fields = "op" in ours ? Object.keys(theirs).filter((key) => key !== "$typeName") : Object.keys(ours);
  for (const field of fields) assertAgrees(ours[field], theirs[field]);
}

test("the fast decoders agree with the general one on random messages", () => {
  const below = random(11);
  const pick = (...choices) => choices[below(choices.length)];
  const some = (make) => Array.from({ length: below(5) }, make);
  const text = () => pick("", "x", "é名", "encoder/layer.0/attention", "n".repeat(300));
  const index = () => pick(-1, 0, 63, 64, 2 ** 31 - 1);
  const count = () => pick(0n, 127n, 128n, 2n ** 40n);
  const real = () => pick(0, -1.5, NaN, Infinity, 1e300);
  const flag = () => pick(true, false);
  const fill = (makers) => () => Object.fromEntries(Object.entries(makers).map(([name, make]) => [name, make()]));
  const list = (make) => () => some(make);
  const node = fill({
    ...{ name: text, op: text, scope: text, inputs: list(index), outputs: list(index), block: () => below(300) },
    ...{ attributes: list(fill({ name: text, text })), source: list(fill({ file: text, line: () => below(999) })) },
  });
  const value = fill({
    ...{ name: text, kind: text, dtype: text, hasShape: flag, shape: list(() => count() - 1n), dimNames: list(text) },
    ...{ block: () => below(9), shared: flag, updated: flag, update: index },
  });
  const summary = fill({
    count,
    nan: count,
    posinf: count,
    neginf: count,
    zeros: count,
    min: real,
    max: real,
    mean: real,
    std: real,
  });
  const small = list(() => below(70_000));
  const graph = fill({
    root: text,
    nodes: list(node),
    values: list(value),
    blocks: list(fill({ owner: index })),
    last: flag,
  });
  const survey = fill({
    ...{ step: count, values: small, dtypes: list(text), ranks: small, dims: list(count), summaries: list(summary) },
    ...{ nodes: small, seconds: list(() => below(99) / 7), backends: list(text) },
  });
  for (let round = 0; round < 200; round++) {
    for (const [schema, make, decode] of [
      [GraphPartSchema, graph, decodeGraphPart],
      [SurveyPartSchema, survey, decodeSurveyPart],
    ]) {
      const bytes = encode(schema, make());
      assertAgrees(decode(bytes), fromBinary(schema, bytes));
    }
  }
});
