// numpy's .npy files.
import { PLAIN, widen } from "./elements";

const NPY_TYPES: Readonly<Record<string, string>> = {
  float16: "<f2",
  ...Object.fromEntries(Object.entries(PLAIN).map(([dtype, [, npyType]]) => [dtype, npyType])),
};

/** Types that numpy lacks are saved as float32, which holds them exactly. */
export async function encodeNpy(dtype: string, shape: readonly bigint[], data: Blob): Promise<Blob> {
  const type = NPY_TYPES[dtype];
  const body = type ? data : widen(dtype, await data.arrayBuffer());
  const sizes = shape.map((size) => `${size},`).join(" ");
  const fields = `{'descr': '${type ?? "<f4"}', 'fortran_order': False, 'shape': (${sizes})}`;
  const PREFIX_BYTES = 10;
  const length = Math.ceil((PREFIX_BYTES + fields.length + 1) / 64) * 64 - PREFIX_BYTES;
  const version = Uint8Array.of(1, 0, length & 255, length >> 8);
  return new Blob([Uint8Array.of(0x93), "NUMPY", version, `${fields.padEnd(length - 1)}\n`, body]);
}

/** Where the element at a row-major offset lies in column-major order. */
function columnMajor(offset: number, shape: readonly number[]): number {
  let place = 0;
  for (const size of shape.toReversed()) {
    place = place * size + (offset % size);
    offset = Math.floor(offset / size);
  }
  return place;
}

/** Gives the elements in row-major order and little-endian, however they were saved. */
export function decodeNpy(file: ArrayBuffer): { dtype: string; shape: bigint[]; data: Uint8Array } {
  const bytes = new Uint8Array(file);
  const text = (from: number, to: number) => new TextDecoder().decode(bytes.subarray(from, to));
  if (bytes.length < 12 || text(1, 6) !== "NUMPY") throw new Error("this is not an .npy file");
  const view = new DataView(file);
  const start = bytes[6] === 1 ? 10 + view.getUint16(8, true) : 12 + view.getUint32(8, true);
  const header = text(10, start);
  const [, order, code] = /'descr': *'([<>|])(\w+)'/.exec(header) ?? [];
  const dtype = Object.keys(NPY_TYPES).find((name) => NPY_TYPES[name]!.slice(1) === code);
  const sizes = /'shape': *\((.*?)\)/.exec(header)?.[1];
  if (!dtype || sizes === undefined) throw new Error("this .npy file does not hold an array of real numbers");

  const shape = sizes.match(/\d+/g)?.map(Number) ?? [];
  const width = Number(code!.slice(1));
  const saved = bytes.subarray(start);
  const needed = shape.reduce((a, b) => a * b, width);
  if (saved.length !== needed) throw new Error(`this .npy file has ${saved.length} bytes of data, not ${needed}`);
  const fortran = /'fortran_order': *True/.test(header);
  const reordered = (_: number, i: number) => {
    const [element, byte] = [Math.floor(i / width), i % width];
    return saved[
      (fortran ? columnMajor(element, shape) : element) * width + (order === ">" ? width - 1 - byte : byte)
    ]!;
  };
  return { dtype, shape: shape.map(BigInt), data: fortran || order === ">" ? saved.map(reordered) : saved };
}
