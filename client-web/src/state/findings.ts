// What the target has found out on request: a cause, or a study's report. One is shown at a time.
import { computed, effect, signal } from "@preact/signals";
import { zipSync } from "fflate";
import type { Request } from "../connection";
import { TestCasePart_File as File } from "../protocol";
import type { Cause, CauseLink, DiffReport, PrecisionReport } from "../protocol";
import { saveFile } from "../save";
import { tell } from "./actions";
import { startJob } from "./job";
import { selectComputed, selectedHit } from "./selection";
import { server, target, targetId } from "./session";

export interface PrecisionOptions {
  readonly dtype: string;
  readonly clamps?: boolean;
  readonly tolerance?: number;
}

export interface DiffOptions {
  readonly all?: boolean;
  readonly tolerances?: string[];
}

export type Finding =
  | { readonly kind: "cause"; readonly asked: Request<"why">; readonly cause: Cause }
  | { readonly kind: "precision"; readonly asked: PrecisionOptions; readonly report: PrecisionReport }
  | { readonly kind: "diff"; readonly asked: DiffOptions; readonly report: DiffReport };

export const finding = signal<Finding | undefined>(undefined);

export function selectLink({ position, element }: CauseLink): void {
  if (position) selectComputed(position, element?.tensor, element?.index);
}

export function askWhy(asked: Request<"why">): void {
  startJob("Following it back", async (target, abort) => {
    const cause = await server.call("why", { ...asked, target }, abort);
    const origin = cause.path[cause.origin];
    if (!origin && !cause.remedy && !cause.unsure) return tell(cause.reason);
    finding.value = { kind: "cause", asked, cause };
    if (origin) selectLink(origin);
  });
}

export function studyPrecision(asked: PrecisionOptions): void {
  startJob(`Trying ${asked.dtype}`, async (target, abort) => {
    finding.value = { kind: "precision", asked, report: await server.call("precision", { ...asked, target }, abort) };
  });
}

export function studyDiff(asked: DiffOptions): void {
  startJob("Comparing with the reference", async (target, abort) => {
    finding.value = { kind: "diff", asked, report: await server.call("diff", { ...asked, target }, abort) };
  });
}

/** Downloads an ONNX test case as `name`.zip. */
export function extract(name: string, what: Request<"extract">): void {
  startJob("Extracting a test case", async (target, abort) => {
    const pieces = new Map<string, Uint8Array[]>();
    await server.stream(
      "extract",
      { ...what, target },
      ({ file, number, data }) => {
        const path =
          file === File.MODEL
            ? "model.onnx"
            : `test_data_set_0/${file === File.INPUT ? "input" : "output"}_${number}.pb`;
        pieces.set(path, [...(pieces.get(path) ?? []), data]);
      },
      abort,
    );
    const files: Record<string, Uint8Array> = {};
    for (const [path, parts] of pieces) files[path] = new Uint8Array(await new Blob(parts).arrayBuffer());
    saveFile(`${name}.zip`, new Blob([zipSync(files, { level: 0 })]));
  });
}

export function startFindings(): void {
  // A finding is about one target, as it was before any later edit.
  const edited = computed(() => target.value?.stop?.reason === "edit" && target.value.stop.number);
  effect(() => {
    if (edited.value) finding.value = undefined;
  });
  targetId.subscribe(() => (finding.value = undefined));
  selectedHit.subscribe((hit) => {
    if (hit?.cause) finding.value = { kind: "cause", asked: { hit: hit.id }, cause: hit.cause };
    else if (hit && finding.peek()?.kind === "cause") finding.value = undefined;
  });
}
