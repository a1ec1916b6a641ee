// Suggests the next word of a watch. It need not judge the text: the server does that.
import type { Tree } from "../graph/tree";
import { literalGlob, watchWord } from "./glob";

export interface Suggestion {
  readonly text: string;
  readonly hint: string;
}

export interface Completion {
  /** A suggestion replaces the text from here to the caret. */
  readonly start: number;
  readonly suggestions: readonly Suggestion[];
}

type Words = Readonly<Record<string, string>>;

const TESTS: Words = {
  fault: "a NaN or overflow that matters",
  nonfinite: "any NaN or infinity",
  nan: "any NaN",
  inf: "any infinity",
  overflow: "an infinity from finite operands",
};
const QUANTITIES: Words = {
  absmax: "largest magnitude",
  absmean: "mean magnitude",
  min: "least element",
  max: "greatest element",
  mean: "average",
  std: "standard deviation",
  rms: "root mean square",
  range: "max minus min",
  zeros: "fraction that is zero",
  "within(": "fraction between a and b",
  change: "relative size of an update",
  step: "the program's step",
  run: "the root's run",
  iteration: "of the innermost loop",
};
const RELATIONS: Words = {
  ">": "above",
  ">=": "at least",
  "<": "below",
  "<=": "at most",
  "==": "equal to",
  "!=": "not",
};
const JOINERS: Words = { and: "both hold", or: "either holds", for: "N steps in a row" };
const CLAUSES: Words = { on: "names or scopes", op: "operators", kind: "kinds of tensor", root: "roots" };
const KINDS: Words = { input: "", activation: "", parameter: "", gradient: "" };
const MAX_SUGGESTIONS = 20;

function* listed(...tables: Words[]): Iterable<Suggestion> {
  for (const table of tables) for (const [text, hint] of Object.entries(table)) yield { text, hint };
}

function* namesFor(clause: string, trees: readonly Tree[]): Iterable<Suggestion> {
  if (clause === "kind") yield* listed(KINDS);
  for (const { graph, items } of trees) {
    if (clause === "root") yield { text: graph.root, hint: "root" };
    if (clause === "op") for (const { op } of graph.nodes) yield { text: op, hint: "" };
    if (clause !== "on") continue;
    for (const { scope } of items) if (scope) yield { text: scopeGlob(scope), hint: "scope" };
    for (const { name, kind } of graph.values) if (kind !== "activation") yield { text: literalGlob(name), hint: kind };
    for (const { name, op } of graph.nodes) yield { text: literalGlob(name), hint: op };
  }
}

export function scopeGlob(scope: string): string {
  return `${literalGlob(scope)}/**`;
}

function candidates(words: readonly string[], trees: readonly Tree[]): Iterable<Suggestion> {
  const last = words.at(-1) ?? "(";
  const clause = words.findLast((word) => Object.hasOwn(CLAUSES, word));
  const unused = Object.fromEntries(Object.entries(CLAUSES).filter(([word]) => !words.includes(word)));
  if (clause) return last === clause || last === "," ? namesFor(clause, trees) : listed(unused);
  if (words.at(-2) === "for") return listed({ steps: "" });
  if (last === "steps") return listed(unused);
  const within = words.lastIndexOf("within");
  if (within >= 0 && !words.includes(")", within)) return [];
  if (Object.hasOwn(QUANTITIES, last) || (within >= 0 && words.indexOf(")", within) === words.length - 1)) {
    return listed(RELATIONS);
  }
  if (["(", "and", "or", "not"].includes(last)) return listed(TESTS, QUANTITIES, { not: "the opposite" });
  return Object.hasOwn(RELATIONS, last) || last === "for" ? [] : listed(CLAUSES, JOINERS);
}

/** `before` is the text up to the caret. */
export function complete(before: string, trees: readonly Tree[]): Completion {
  const start = before.search(/[^\s(),]*$/);
  const typed = before.slice(start).toLowerCase();
  const words = before.slice(0, start).match(/"[^"]*"|[(),]|[<>=!]+|[^\s(),<>=!]+/g) ?? [];
  const naming = words.some((word) => Object.hasOwn(CLAUSES, word));
  const found = new Map<string, Suggestion>();
  for (const { text, hint } of candidates(words, trees)) {
    const lower = text.toLowerCase();
    if (lower.startsWith(typed) || (naming && typed.length > 1 && lower.includes(typed))) {
      found.set(text, { text: naming ? watchWord(text) : text, hint });
    }
    if (found.size === MAX_SUGGESTIONS) break;
  }
  found.delete(before.slice(start));
  return { start, suggestions: [...found.values()] };
}

/** Splits a watch around the bytes of UTF-8 that an error points at. */
export function splitAtBytes(text: string, offset: number, length: number): string[] {
  const bytes = new TextEncoder().encode(text);
  const parts = [bytes.subarray(0, offset), bytes.subarray(offset, offset + length), bytes.subarray(offset + length)];
  return parts.map((part) => new TextDecoder().decode(part));
}
