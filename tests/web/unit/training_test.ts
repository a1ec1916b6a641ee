import assert from "node:assert/strict";
import { test } from "node:test";
import { create } from "@bufbuild/protobuf";
import { wire } from "../../../client-web/src/graph/links";
import { keepOpen } from "../../../client-web/src/graph/regrow";
import { HitSchema, TargetSchema } from "../../../client-web/src/protocol";
import { tensorToShow } from "../../../client-web/src/state/hits";
import { findAlarmed, jobName, ranksOf } from "../../../client-web/src/state/ranks";
import { NETWORK, chain, labels, treeOf } from "./graphs";

test("a job's ranks are found in order, and the earliest hit leads", () => {
  const rank = (job, number, stop) =>
    create(TargetSchema, { name: `a/1/${number}`, member: { job, rank: number }, stop });
  const all = [
    rank("j", 2, { reason: "hit", hits: [4n] }),
    rank("other", 0, { reason: "hit", hits: [1n] }),
    rank("j", 0, { reason: "breakpoint" }),
    create(TargetSchema, { name: "alone/3" }),
    rank("j", 3, { reason: "pause" }),
    rank("j", 1, { reason: "hit", hits: [5n] }),
  ];
  const numbers = (targets) => targets.map(({ member }) => member.rank);
  assert.deepEqual(numbers(ranksOf(all, all[0])), [0, 1, 2, 3]);
  assert.deepEqual(numbers(findAlarmed(ranksOf(all, all[0]))), [2, 1, 0]);
  assert.deepEqual(ranksOf(all, all[3]), [all[3]]);
  assert.deepEqual([all[0], all[3]].map(jobName), ["a/1", "alone/3"]);
});

test("only a fault at its origin shows another tensor than its own", () => {
  const cause = { path: [{ position: { node: "log" }, element: { tensor: "logs" } }] };
  const shown = (watch, node) => tensorToShow(create(HitSchema, { watch, tensor: "loss", position: { node }, cause }));
  assert.deepEqual([shown("fault", "log"), shown("nan", "log"), shown("fault", "sum")], ["logs", "loss", "loss"]);
});

test("open groups stay open in a graph that has grown, even inside a new one", () => {
  const [old, grown] = [treeOf(NETWORK.slice(0, 2)), treeOf(["first = Neg x", ...NETWORK])];
  assert.deepEqual(labels(keepOpen(new Set([old.findGroup("net/a")]), old, grown)), ["a", "net"]);

  const [short, long] = [treeOf(chain(300)), treeOf(chain(900))];
  const [range] = keepOpen(new Set([short.itemOfNode[250].parent]), short, long);
  assert.ok(labels(range.children).includes(short.itemOfNode[250].parent.children[0].label));
});

test("an activation that backward takes is drawn only where it is taken, and between the passes", () => {
  const lines = [
    ...NETWORK,
    "backward/b/mul = mul head/Softmax",
    "backward/b/mm = mm backward/b/mul net/a/MatMul",
    "backward/sum = sum backward/b/mm",
  ];
  const tree = treeOf(lines, { phases: true });
  const name = (value) => tree.graph.values[value].name;
  const crossing = (scope) => wire(tree, tree.findGroup(scope)).ports.flatMap(({ values }) => values.map(name));
  assert.deepEqual(crossing("net/a"), ["x", "net/a/Relu"]);
  assert.deepEqual(crossing("backward"), ["backward/sum"]);
  assert.deepEqual(crossing("backward/b"), ["head/Softmax", "net/a/MatMul", "backward/b/mm"]);
  assert.ok(wire(tree, tree.top).links.some(({ values }) => [...values].map(name).includes("net/a/MatMul")));
});
