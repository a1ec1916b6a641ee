import assert from "node:assert/strict";
import { test } from "node:test";
import { create } from "@bufbuild/protobuf";
import { formatNumber, formatPercent, formatType } from "../../../client-web/src/format";
import { EventSchema } from "../../../client-web/src/protocol";
import { formatAddress, parseAddress, parseIndex, withSelection } from "../../../client-web/src/state/address";
import { MAX_CAUSES, MAX_SPREAD } from "../../../client-web/src/state/hits";
import { EMPTY_STORE, applyEvent } from "../../../client-web/src/state/store";

const play = (events) =>
  events.reduce(
    (store, [name, value]) => applyEvent(store, create(EventSchema, { body: { case: name, value } })),
    EMPTY_STORE,
  );
const hit = (id, group, tensor, target = "t") => ["hit", { id: BigInt(id), group: BigInt(group), tensor, target }];

test("events change entries in place, and a snapshot replaces everything", () => {
  const events = [
    ["watch", { id: 1n, text: "nan" }],
    ["watch", { id: 2n, text: "inf" }],
    ["watch", { id: 3n, text: "overflow" }],
    ["watch", { id: 1n, text: "nonfinite" }],
    ["watchRemoved", 2n],
    hit(1, 1, "y"),
  ];
  assert.deepEqual(
    play(events).watches.map(({ text }) => text),
    ["nonfinite", "overflow"],
  );
  assert.deepEqual(play([...events, ["snapshot", { grpcAddress: "host:1" }]]), {
    ...EMPTY_STORE,
    grpcAddress: "host:1",
  });
});

test("one cause is one row, for each target", () => {
  const events = [hit(1, 1, "log"), hit(2, 1, "mean"), hit(3, 2, "other"), hit(4, 1, "mean"), hit(5, 1, "log", "u")];
  const rows = ({ causes }) =>
    causes.map(({ first, spread, latest }) => [first.id, spread.map(({ id }) => id), latest.id]);
  assert.deepEqual(rows(play(events)), [
    [1n, [2n], 4n],
    [3n, [], 3n],
    [5n, [], 5n],
  ]);
  assert.deepEqual(rows(play([...events, ["targetRemoved", "t"]])), [[5n, [], 5n]]);
});

test("a flood of hits takes bounded memory, and keeps the first and the last", () => {
  const { causes } = play(Array.from({ length: 4000 }, (_, i) => hit(i + 1, i < 1000 ? 1 : i, `t${i}`)));
  assert.equal(causes.length, MAX_CAUSES);
  assert.equal(causes[0].spread.length, MAX_SPREAD);
  assert.deepEqual([causes[0].first.id, causes.at(-1).first.id], [1n, 4000n]);
});

test("any name survives the address", () => {
  const address = { token: "a+b/c=", root: "träin", node: "/a b&c=#%<i>", at: "3,17" };
  assert.deepEqual(parseAddress(new URL(`http://host/${formatAddress(address)}`).hash), address);
  assert.deepEqual(parseAddress("#token=t&unknown=1&node="), { token: "t" });
});

test("a new selection drops the old one, and brings its root into view", () => {
  const next = withSelection({ token: "t", only: "a", root: "a", hit: "3", at: "1" }, { root: "b", node: "n" });
  assert.equal(formatAddress(next), "#token=t&only=b&root=b&node=n");
});

test("an element of the address must lie in the tensor", () => {
  assert.deepEqual(parseIndex("1,2", [2, 3]), [1, 2]);
  for (const at of ["2,0", "1", "-1,0", "0.5,0", "a,b", undefined]) assert.equal(parseIndex(at, [2, 3]), undefined);
});

test("numbers are short and never misleading", () => {
  const numbers = [0, 65504, 1234.567, 99999.5, 0.000012, 3.4e38, 1e10, -0.5, NaN, -Infinity, 2n ** 62n];
  assert.equal(
    numbers.map((value) => formatNumber(value)).join(" "),
    "0 65504 1235 100000 1.2e-5 3.4e38 1e10 -0.5 NaN -Inf 4611686018427387904",
  );
  assert.deepEqual([0, 1e-8, 0.25, 0.99999, 1].map(formatPercent), ["0%", "<0.1%", "25%", ">99.9%", "100%"]);
  assert.deepEqual(
    [formatType("bfloat16", [2n, "n"]), formatType("int64", []), formatType("bool")],
    ["bf16 2×n", "i64 scalar", "bool"],
  );
});
