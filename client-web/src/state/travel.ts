// Moving a stopped target through time, and changing its values. Each ends in a stop, which comes as an event.
import { computed } from "@preact/signals";
import type { Request } from "../connection";
import { attempt } from "./actions";
import { startJob } from "./job";
import { archived, can, changeAddress, readOnly, server, stopped } from "./session";

export const canTravel = computed(() => (stopped.value || archived.value) && can("travel") && !readOnly.value);

export function travel(seek: Request<"travel">): void {
  if (!canTravel.value) return;
  // An archive only shows another step, and no stop follows.
  if (archived.value) changeAddress({ hit: undefined, step: undefined, event: undefined });
  startJob("Travelling", (target, abort) => {
    // A seek into the future is a plain run, which outlives the call.
    abort.addEventListener("abort", () => attempt(server.call("pause", { target })));
    return server.call("travel", { ...seek, target }, abort);
  });
}

export function write(root: string, name: string, value: Request<"write">["value"]): void {
  startJob(`Setting ${name}`, (target, abort) => server.call("write", { target, root, name, value }, abort));
}
