import { create, toBinary } from "@bufbuild/protobuf";
import { Graph } from "../../../client-web/src/graph/model";
import { Tree } from "../../../client-web/src/graph/tree";
import { GraphPartSchema } from "../../../client-web/src/protocol";

export const encode = (schema, fields) => toBinary(schema, create(schema, fields));

/**
 * A graph from lines such as "a/b/Relu_1 = Relu x w". A node's output has the node's name. Other names are
 * inputs, or shared parameters if they start with "w". The last node's output is the graph's.
 */
export function partOf(lines, { updates = {}, source = {}, phases = false } = {}) {
  const rows = lines.map((line) => line.split(" "));
  const made = new Set(rows.map(([name]) => name));
  const names = [...new Set(rows.flatMap(([name, , , ...inputs]) => [...inputs, name]))];
  const numbers = new Map(names.map((name, i) => [name, i]));
  const kindOf = (name) => (made.has(name) ? "activation" : name.startsWith("w") ? "parameter" : "input");
  return create(GraphPartSchema, {
    nodes: rows.map(([name, , op, ...inputs]) => ({
      name,
      op,
      scope: name.split("/").slice(0, -1).join("/"),
      inputs: inputs.map((input) => numbers.get(input)),
      outputs: [numbers.get(name)],
      source: source[name],
      phase: !phases ? "" : name.startsWith("backward/") ? "backward" : "forward",
    })),
    values: names.map((name) => ({
      name,
      kind: kindOf(name),
      shared: kindOf(name) === "parameter",
      updated: name in updates,
      update: numbers.get(updates[name]) ?? -1,
    })),
    blocks: [
      {
        owner: -1,
        inputs: names.filter((name) => kindOf(name) === "input").map((name) => numbers.get(name)),
        outputs: [numbers.get(rows.at(-1)[0])],
      },
    ],
  });
}

export function treeOf(lines, { root = "main", ...options } = {}) {
  return new Tree(new Graph(root, [partOf(lines, options)]));
}

export function chain(length) {
  return Array.from({ length }, (_, i) => `Relu_${i} = Relu ${i ? `Relu_${i - 1}` : "x"}`);
}

export const NETWORK = [
  "net/a/MatMul = MatMul x w1",
  "net/a/Relu = Relu net/a/MatMul",
  "net/b/MatMul = MatMul net/a/Relu w2",
  "net/b/Add = Add net/b/MatMul net/a/Relu",
  "head/Softmax = Softmax net/b/Add",
];

export const labels = (items) => items.map(({ label }) => label);

/** A seeded source of whole numbers below a limit. */
export function random(seed) {
  return (limit) => Math.floor(((seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) / 2 ** 32) * limit);
}
