// A target that says what a test tells it to, over the real link: gRPC is a few lines on top of HTTP/2.
import { connect } from "node:http2";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { CommandSchema, OpeningSchema, ReportSchema } from "../../../client-web/src/gen/graphstep/v1/link_pb";
import { CauseSchema, SurveyPartSchema } from "../../../client-web/src/protocol";
import { TOKEN } from "./harness";

const FAILED_PRECONDITION = 9;
const ANSWERS = { why: CauseSchema, survey: SurveyPartSchema };

function frame(schema, fields) {
  const body = toBinary(schema, create(schema, fields));
  const head = Buffer.alloc(5);
  head.writeUInt32BE(body.length, 1);
  return Buffer.concat([head, body]);
}

export class Scripted {
  events = 0n;
  stops = 0n;
  /** By the sort of query. Any other is refused. */
  answers = {};
  /** The sorts of those that it has been given. */
  commands = [];

  constructor(rig, hello) {
    this.session = connect(`http://${rig.grpc}`).on("error", () => undefined);
    rig.opened.push(this);
    this.link = this.call("Attach");
    let pending = Buffer.alloc(0);
    this.link.on("data", (bytes) => {
      pending = Buffer.concat([pending, bytes]);
      for (let end; pending.length >= 5 && pending.length >= (end = 5 + pending.readUInt32BE(1));) {
        const { id, body } = fromBinary(CommandSchema, pending.subarray(5, end));
        this.commands.push(body.case);
        if (body.case === "query") this.answer(id, body.value.request);
        pending = pending.subarray(end);
      }
    });
    this.report("hello", { id: "scripted", name: "train", abilities: ["read", "explain"], ...hello });
    this.heartbeat = setInterval(() => this.progress(), 1000);
  }

  call(method) {
    const headers = { ":method": "POST", ":path": `/graphstep.v1.Link/${method}`, te: "trailers" };
    return this.session
      .request({ ...headers, "content-type": "application/grpc", authorization: `Bearer ${TOKEN}` })
      .on("error", () => undefined);
  }

  answer(command, request) {
    const response = this.answers[request.case]?.(request.value);
    const opening = response
      ? { reply: { command }, responses: 1n }
      : { reply: { command, code: FAILED_PRECONDITION, message: "it has been freed" } };
    const frames = [frame(OpeningSchema, opening), ...(response ? [frame(ANSWERS[request.case], response)] : [])];
    this.call("Answer").resume().end(Buffer.concat(frames));
  }

  report(sort, value) {
    this.link.write(frame(ReportSchema, { body: { case: sort, value } }));
  }

  progress(fields = {}) {
    this.report("progress", (this.standing = { ...this.standing, ...fields }));
  }

  graph(part) {
    this.report("graph", { ...part, root: "model", last: true });
  }

  event(sort, value, stops = false) {
    const event = { number: ++this.events, body: { case: sort, value }, stops };
    this.report("progress", { ...this.standing, events: [event] });
  }

  stop(reason, position) {
    this.event("stop", { number: ++this.stops, reason, position, after: true });
  }

  stopAtHit(hit) {
    this.event("hit", { count: 1n, group: this.events + 1n, ...hit }, true);
    this.stop("hit", hit.position);
  }

  close() {
    clearInterval(this.heartbeat);
    this.session.destroy();
  }
}
