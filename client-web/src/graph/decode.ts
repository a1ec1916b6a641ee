// Decodes graphs and surveys, the two messages that grow with a model. The general decoder reflects on every
// field and alone takes longer over 100,000 nodes than the page has to show them.
import { fromBinary } from "@bufbuild/protobuf";
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { BlockSchema, NodeSchema } from "../protocol";
import type { Node, Summary } from "../protocol";
import type { GraphLists, GraphNode, GraphValue } from "./model";

const utf8 = new TextDecoder("utf-8", { ignoreBOM: true });
const NONE: readonly never[] = [];

class Reader extends BinaryReader {
  private tagged = 0;
  /** By tag: the text that `word` last gave. */
  private readonly words: string[] = [];
  private readonly scratch: number[] = [];

  constructor(readonly source: Uint8Array) {
    super(source);
  }

  /** The next field's number, or 0 at `end`. */
  field(end: number): number {
    this.tagged = this.pos < end ? this.uint32() : 0;
    return this.tagged >>> 3;
  }

  skipField(): void {
    this.skip(this.tagged & 7, this.tagged >>> 3);
  }

  /** Reads a length, and returns where that many bytes end. */
  enter(): number {
    return this.uint32() + this.pos;
  }

  /** Names are short and nearly always ASCII, which a call to the browser's decoder only slows. */
  text(): string {
    const end = this.enter();
    const start = this.pos;
    this.pos = end;
    let text = "";
    for (let at = start; at < end; at++) {
      const byte = this.source[at]!;
      if (byte > 127 || end - start > 12) return utf8.decode(this.source.subarray(start, end));
      text += String.fromCharCode(byte);
    }
    return text;
  }

  /** As `text`, for a field that mostly repeats itself, and then makes no new string. */
  word(): string {
    const start = this.pos;
    const end = this.enter();
    const last = this.words[this.tagged] ?? "";
    let same = last.length === end - this.pos;
    for (let i = 0; same && i < last.length; i++)
      same = last.charCodeAt(i) < 128 && last.charCodeAt(i) === this.source[this.pos + i];
    this.pos = same ? end : start;
    return same ? last : (this.words[this.tagged] = this.text());
  }

  /** Exact up to 2^53, which no count of elements passes. */
  count(): number {
    let value = 0;
    for (let scale = 1, byte = 128; byte > 127; scale *= 128)
      value += ((byte = this.source[this.pos++]!) & 127) * scale;
    return value;
  }

  zigzag(): number {
    const folded = this.count();
    return folded % 2 ? -(folded + 1) / 2 : folded / 2;
  }

  /** Appends to a repeated number, packed or not. */
  numbers(list: number[], read: "count" | "zigzag" | "float"): void {
    const end = (this.tagged & 7) === Number(WireType.LengthDelimited) ? this.enter() : this.pos + 1;
    while (this.pos < end) list.push(this[read]());
  }

  /** A short list of signed numbers with no room to spare, where pushing would leave several times its size. */
  extend(list: readonly number[]): readonly number[] {
    this.scratch.length = 0;
    this.numbers(this.scratch, "zigzag");
    return list.length ? list.concat(this.scratch) : this.scratch.slice();
  }
}

/** Attributes and source lines are decoded when somebody looks at them. */
class LazyNode implements GraphNode {
  name = "";
  op = "";
  scope = "";
  phase = "";
  block = 0;
  inputs: readonly number[] = NONE;
  outputs: readonly number[] = NONE;
  private rest?: Uint8Array | Node;

  constructor(reader: Reader) {
    const end = reader.enter();
    const start = reader.pos;
    for (let field; (field = reader.field(end));) {
      if (field === 1) this.name = reader.text();
      else if (field === 2) this.op = reader.word();
      else if (field === 3) this.scope = reader.word();
      else if (field === 4) this.inputs = reader.extend(this.inputs);
      else if (field === 5) this.outputs = reader.extend(this.outputs);
      else if (field === 6) this.block = reader.count();
      else if (field === 9) this.phase = reader.word();
      else {
        this.rest ??= reader.source.subarray(start, end);
        reader.skipField();
      }
    }
  }

  get attributes() {
    return this.whole()?.attributes ?? NONE;
  }

  get source() {
    return this.whole()?.source ?? NONE;
  }

  private whole(): Node | undefined {
    if (this.rest instanceof Uint8Array) this.rest = fromBinary(NodeSchema, this.rest);
    return this.rest;
  }
}

function readValue(reader: Reader): GraphValue {
  const value = {
    name: "",
    kind: "",
    dtype: "",
    hasShape: false,
    shape: NONE as readonly number[],
    dimNames: NONE as readonly string[],
    shared: false,
    updated: false,
    update: 0,
  };
  for (let field, end = reader.enter(); (field = reader.field(end));) {
    if (field === 1) value.name = reader.text();
    else if (field === 2) value.kind = reader.word();
    else if (field === 3) value.dtype = reader.word();
    else if (field === 4) value.hasShape = reader.count() > 0;
    else if (field === 5) value.shape = reader.extend(value.shape);
    else if (field === 6) value.dimNames = [...value.dimNames, reader.word()];
    else if (field === 8) value.shared = reader.count() > 0;
    else if (field === 9) value.updated = reader.count() > 0;
    else if (field === 10) value.update = reader.zigzag();
    else reader.skipField();
  }
  return value;
}

export function decodeGraphPart(bytes: Uint8Array): GraphLists {
  const reader = new Reader(bytes);
  const part = { nodes: [] as GraphNode[], values: [] as GraphValue[], blocks: [] as GraphLists["blocks"][number][] };
  for (let field; (field = reader.field(bytes.length));) {
    if (field === 2) part.nodes.push(new LazyNode(reader));
    else if (field === 3) part.values.push(readValue(reader));
    else if (field === 4) part.blocks.push(fromBinary(BlockSchema, reader.bytes()));
    else reader.skipField();
  }
  return part;
}

const COUNTS = [undefined, "count", "nan", "posinf", "neginf", "zeros"] as const;
const STATISTICS = ["min", "max", "mean", "std"] as const;

function readSummary(reader: Reader): Summary {
  const summary: Summary = {
    $typeName: "graphstep.v1.Summary",
    count: 0n,
    nan: 0n,
    posinf: 0n,
    neginf: 0n,
    zeros: 0n,
    min: 0,
    max: 0,
    mean: 0,
    std: 0,
  };
  for (let field, end = reader.enter(); (field = reader.field(end));) {
    const count = COUNTS[field];
    const statistic = count ? undefined : STATISTICS[field - COUNTS.length];
    if (count) summary[count] = BigInt(reader.count());
    else if (statistic) summary[statistic] = reader.double();
    else reader.skipField();
  }
  return summary;
}

export function decodeSurveyPart(bytes: Uint8Array) {
  const reader = new Reader(bytes);
  const numbers = (): number[] => [];
  const part = {
    ...{ values: numbers(), ranks: numbers(), dims: numbers(), nodes: numbers(), seconds: numbers() },
    ...{ step: 0, steps: numbers(), iterations: numbers(), updated: numbers() },
    ...{ dtypes: [] as string[], summaries: [] as Summary[], backends: [] as string[] },
  };
  for (let field; (field = reader.field(bytes.length));) {
    if (field === 1) part.step = reader.count();
    else if (field === 3) reader.numbers(part.values, "count");
    else if (field === 4) part.dtypes.push(reader.word());
    else if (field === 5) reader.numbers(part.ranks, "count");
    else if (field === 6) reader.numbers(part.dims, "count");
    else if (field === 7) part.summaries.push(readSummary(reader));
    else if (field === 8) reader.numbers(part.nodes, "count");
    else if (field === 9) reader.numbers(part.seconds, "float");
    else if (field === 10) part.backends.push(reader.word());
    else if (field === 11) reader.numbers(part.steps, "count");
    else if (field === 12) reader.numbers(part.iterations, "count");
    else if (field === 13) reader.numbers(part.updated, "count");
    else reader.skipField();
  }
  return part;
}
