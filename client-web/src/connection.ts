// The Debugger service over one websocket, which reopens itself until the server refuses the token.
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import type { DescMessage, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { ClientFrameSchema, Debugger, ServerFrameSchema } from "./protocol";
import type { ServerFrame } from "./protocol";

type Methods = typeof Debugger.method;
export type Request<M extends keyof Methods> = MessageInitShape<Methods[M]["input"]>;
type Response<M extends keyof Methods> = MessageShape<Methods[M]["output"]>;

export type Link = "connecting" | "open" | "reconnecting" | "refused";

interface Call {
  receive(response: Uint8Array): void;
  finish(error?: Error): void;
}

const [PERMISSION_DENIED, ABORTED, UNAUTHENTICATED] = [7, 10, 16];

/** The token is good, but does not allow the call. */
export class Denial extends Error {}

/** The target has moved on, or gone, since the call was made. */
export class Overtaken extends Error {}

const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 3000;

export class Connection {
  private socket?: WebSocket;
  private ready = false;
  private readonly calls = new Map<number, Call>();
  private lastCall = 0;
  private retryMs = FIRST_RETRY_MS;
  private retry?: ReturnType<typeof setTimeout>;

  constructor(private readonly onLink: (link: Link, why?: string) => void) {}

  open(url: URL, token: string): void {
    this.close();
    const socket = (this.socket = new WebSocket(url));
    socket.binaryType = "arraybuffer";
    socket.onopen = () => this.send({ token });
    socket.onmessage = ({ data }: MessageEvent<ArrayBuffer>) =>
      this.receive(fromBinary(ServerFrameSchema, new Uint8Array(data)));
    socket.onclose = () => {
      this.close();
      this.onLink("reconnecting");
      this.retry = setTimeout(() => this.open(url, token), this.retryMs);
      this.retryMs = Math.min(2 * this.retryMs, LONGEST_RETRY_MS);
    };
  }

  async call<M extends keyof Methods>(name: M, request: Request<M>, abort?: AbortSignal): Promise<Response<M>> {
    let answer: Response<M> | undefined;
    await this.stream(name, request, (response) => (answer = response), abort);
    return answer ?? (create(Debugger.method[name].output) as Response<M>);
  }

  stream<M extends keyof Methods>(
    name: M,
    request: Request<M>,
    onResponse: (response: Response<M>) => void,
    abort?: AbortSignal,
  ): Promise<void> {
    const { output } = Debugger.method[name];
    return this.streamBytes(name, request, (bytes) => onResponse(fromBinary(output, bytes) as Response<M>), abort);
  }

  /** As `stream`, for callers that decode the responses themselves. */
  streamBytes<M extends keyof Methods>(
    name: M,
    request: Request<M>,
    receive: (response: Uint8Array) => void,
    abort?: AbortSignal,
  ): Promise<void> {
    return new Promise((resolve, reject) => {
      abort?.throwIfAborted();
      if (!this.ready) throw new Error("not connected to the server");
      const method: { name: string; input: DescMessage } = Debugger.method[name];
      const bytes = toBinary(method.input, create(method.input, request));
      const call = ++this.lastCall;
      const cancel = () => {
        this.send({ call, cancel: true });
        finish(new Error("cancelled"));
      };
      const finish = (error?: Error) => {
        this.calls.delete(call);
        abort?.removeEventListener("abort", cancel);
        if (error) reject(error);
        else resolve();
      };
      abort?.addEventListener("abort", cancel);
      this.calls.set(call, { receive, finish });
      this.send({ call, method: method.name, request: bytes });
    });
  }

  /** Gives up until it is opened with another token. */
  refuse(why: string): void {
    this.close();
    this.onLink("refused", why);
  }

  private send(frame: MessageInitShape<typeof ClientFrameSchema>): void {
    this.socket?.send(toBinary(ClientFrameSchema, create(ClientFrameSchema, frame)));
  }

  private receive(frame: ServerFrame): void {
    if (frame.code === UNAUTHENTICATED) {
      this.refuse(frame.message);
    } else if (frame.call !== 0) {
      const call = this.calls.get(frame.call);
      const Failure = frame.code === PERMISSION_DENIED ? Denial : frame.code === ABORTED ? Overtaken : Error;
      if (frame.done) call?.finish(frame.code ? new Failure(frame.message) : undefined);
      else call?.receive(frame.response);
    } else {
      this.ready = true;
      this.retryMs = FIRST_RETRY_MS;
      this.onLink("open");
    }
  }

  private close(): void {
    clearTimeout(this.retry);
    if (this.socket) this.socket.onopen = this.socket.onmessage = this.socket.onclose = null;
    this.socket?.close();
    this.socket = undefined;
    this.ready = false;
    for (const call of this.calls.values()) call.finish(new Error("the connection to the server was lost"));
  }
}
