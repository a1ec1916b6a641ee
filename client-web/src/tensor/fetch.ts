// Reads tensors, whole or in part, from the shown target.
import { Overtaken } from "../connection";
import { messageOf } from "../format";
import type { TensorInfo, TensorRef_Version } from "../protocol";
import { saveFile } from "../save";
import type { ReadTime } from "../state/moment";
import { server } from "../state/session";
import { decodeElements } from "./elements";
import { encodeNpy } from "./npy";

export interface Source {
  readonly target: string;
  readonly tensor: ReadTime & { readonly root: string; readonly name: string; readonly version: TensorRef_Version };
}

export function sliced({ target, tensor }: Source, slice: string) {
  return { target, tensor: { ...tensor, slice } };
}

async function readBytes(
  source: Source,
  slice: string,
  abort?: AbortSignal,
): Promise<{ info: TensorInfo; data: Blob }> {
  let info: TensorInfo | undefined;
  const parts: Blob[] = [];
  await server.stream(
    "readTensor",
    sliced(source, slice),
    (chunk) => {
      info ??= chunk.info;
      parts.push(new Blob([chunk.data]));
    },
    abort,
  );
  return { info: info!, data: new Blob(parts) };
}

/** Some targets have a tensor's summary and not its elements, and `lack` then says why. */
export async function readInfo(source: Source, abort: AbortSignal): Promise<{ info: TensorInfo; lack?: string }> {
  try {
    let info: TensorInfo | undefined;
    await server.stream("readTensor", { ...source, maxElements: 1n }, (chunk) => (info ??= chunk.info), abort);
    return { info: info! };
  } catch (error) {
    if (error instanceof Overtaken) throw error;
    const { info } = await server.call("readTensor", { ...source, infoOnly: true }, abort);
    return { info: info!, lack: messageOf(error) };
  }
}

export async function readElements(source: Source, slice: string, abort: AbortSignal) {
  const { info, data } = await readBytes(source, slice, abort);
  return { info, elements: decodeElements(info.dtype, await data.arrayBuffer()) };
}

export async function download(source: Source, slice: string): Promise<void> {
  const { info, data } = await readBytes(source, slice);
  saveFile(`${info.name}.npy`, await encodeNpy(info.dtype, info.shape, data));
}
