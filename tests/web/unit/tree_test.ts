import assert from "node:assert/strict";
import { test } from "node:test";
import { create } from "@bufbuild/protobuf";
import { wire } from "../../../client-web/src/graph/links";
import { Graph } from "../../../client-web/src/graph/model";
import { search } from "../../../client-web/src/graph/search";
import { Health, Survey, rollUp } from "../../../client-web/src/graph/survey";
import { MAX_CHILDREN, Tree } from "../../../client-web/src/graph/tree";
import { GraphPartSchema, SurveyPartSchema } from "../../../client-web/src/protocol";
import { NETWORK, chain, encode, labels, treeOf } from "./graphs";

test("scopes nest, and a scope of one node gives way to it", () => {
  const { top } = treeOf(NETWORK);
  assert.deepEqual(labels(top.children), ["x", "net", "Softmax", "Softmax"]);
  assert.deepEqual(labels(top.children[1].children), ["a", "b"]);
  assert.equal(top.children[1].size, 4);
  assert.equal(top.children[2].caption, "head");
});

test("names without hierarchy split into ranges that keep every node, in order", () => {
  for (const length of [198, 199, 4097, 100_000]) {
    const tree = treeOf(chain(length));
    assert.ok(tree.items.every(({ children }) => children.length <= MAX_CHILDREN));
    const nodes = tree.items.filter(({ kind }) => kind === "op").map(({ node }) => node);
    assert.deepEqual(nodes, [...Array(length).keys()]);
    assert.equal(tree.top.size, length);
    assert.equal(tree.top.children[0].kind, length + 2 > MAX_CHILDREN ? "range" : "input");
  }
});

test("five like siblings fold into a stack, unless they depend on each other", () => {
  const heads = [0, 1, 2, 3, 4].map((i) => `Exp_${i} = Exp x`);
  assert.deepEqual(labels(treeOf([...heads, "Sum = Sum Exp_0 Exp_4"]).top.children), ["x", "Exp ×5", "Sum", "Sum"]);
  assert.equal(treeOf(chain(8)).top.children.length, 10);
});

test("updates fold into one stack", () => {
  const { top } = treeOf(["a = Neg w1", "b = Neg w2", "y = Add a b"], { updates: { w1: "a", w2: "b" } });
  assert.deepEqual(labels(top.children.slice(3)), ["y", "2 updates"]);
  assert.deepEqual(labels(top.children[4].children), ["w1 ←", "w2 ←"]);
});

test("a constant is drawn as part of its consumer", () => {
  const tree = treeOf(["c = Constant", "Add = Add x c"]);
  assert.deepEqual(labels(tree.top.children), ["x", "Add", "Add"]);
  assert.equal(tree.itemOfNode[0], tree.itemOfNode[1]);
  assert.equal(tree.top.size, 2);
});

test("an If holds its branches, which take outer values through ports", () => {
  const part = create(GraphPartSchema, {
    nodes: [
      { name: "If", op: "If", inputs: [0], outputs: [2] },
      { name: "Neg", op: "Neg", inputs: [1, -1], outputs: [3], block: 1 },
      { name: "Abs", op: "Abs", inputs: [1], outputs: [4], block: 2 },
    ],
    values: ["flag", "x", "y", "negated", "absolute"].map((name) => ({ name })),
    blocks: [
      { owner: -1, inputs: [0, 1], outputs: [2] },
      { owner: 0, label: "then", outputs: [3] },
      { owner: 0, label: "else", outputs: [4] },
    ],
  });
  const tree = new Tree(new Graph("main", [part]));
  const choice = tree.itemOfNode[0];
  assert.deepEqual(labels(choice.children), ["then", "else"]);
  assert.deepEqual(wire(tree, choice.children[0]).ports, [{ entering: true, values: [1] }]);
  const ends = wire(tree, tree.top).links.map(({ from, to }) => `${from}>${to}`);
  assert.deepEqual(ends, ["0>2", "1>2", "2>3"]);
});

test("a group is found again by its name in the address", () => {
  for (const tree of [treeOf(NETWORK), treeOf(chain(300))]) {
    for (const item of tree.items) assert.equal(tree.findGroup(tree.groupName(item)), item);
  }
});

test("levels roll up: the worst health, the largest magnitude, the total time", () => {
  const tree = treeOf(NETWORK);
  const survey = new Survey();
  survey.add(
    encode(SurveyPartSchema, {
      values: ["net/a/MatMul", "net/a/Relu", "net/b/MatMul"].map((name) => tree.graph.findValue(name)),
      dtypes: ["float32", "float32", "float32"],
      ranks: [1, 2, 0],
      dims: [4n, 2n, 2n],
      summaries: [
        { count: 4n, min: -7, max: 2 },
        { count: 4n, zeros: 3n, min: 0, max: 2 },
        { count: 1n, nan: 1n, min: NaN, max: NaN },
      ],
      nodes: [0, 1, 2],
      seconds: [1, 2, 4],
    }),
  );
  const levels = (metric) => {
    const all = rollUp(tree, survey, metric);
    return [tree.findGroup("net/a"), tree.findGroup("net"), tree.itemOfNode[4]].map(({ id }) => all[id]);
  };
  assert.deepEqual(levels("health"), [Health.Finite, Health.NaN, NaN]);
  assert.deepEqual(levels("absmax"), [7, 7, NaN]);
  assert.deepEqual(levels("zeros"), [0.75, 0.75, NaN]);
  assert.deepEqual(levels("time"), [3, 7, NaN]);
  assert.deepEqual(survey.values.get(tree.graph.findValue("net/a/Relu")).shape, [2, 2]);
});

test("search finds names, operators, kinds and exact source lines", () => {
  const source = { "net/a/Relu": [{ file: "src/net.py", line: 12 }], "net/b/Add": [{ file: "src/net.py", line: 120 }] };
  const tree = treeOf(NETWORK, { source });
  const find = (query, filter = "nodes") =>
    search([tree], query, filter).map(
      ({ node, value, item, line }) =>
        item?.scope ?? line?.line ?? (tree.graph.nodes[node] ?? tree.graph.values[value]).name,
    );
  assert.deepEqual(find("matmul"), ["net/a/MatMul", "net/b/MatMul"]);
  assert.deepEqual(find("/b matmul"), ["net/b/MatMul"]);
  assert.deepEqual(find("net/a"), ["net/a", "net/a/MatMul", "net/a/Relu"]);
  assert.deepEqual(find("net.py:12"), ["net/a/Relu"]);
  assert.deepEqual(find("", "parameter"), ["w1", "w2"]);
  assert.deepEqual(find("", "source"), [12, 120]);
});
