// Turns a tensor's bytes into numbers.

export type Elements = ArrayLike<number> | ArrayLike<bigint>;

type ArrayType = new (buffer: ArrayBuffer) => Elements;

export const PLAIN: Readonly<Record<string, [ArrayType, npyType: string]>> = {
  float32: [Float32Array, "<f4"],
  float64: [Float64Array, "<f8"],
  int64: [BigInt64Array, "<i8"],
  int32: [Int32Array, "<i4"],
  int16: [Int16Array, "<i2"],
  int8: [Int8Array, "|i1"],
  int4: [Int8Array, "|i1"],
  int2: [Int8Array, "|i1"],
  uint64: [BigUint64Array, "<u8"],
  uint32: [Uint32Array, "<u4"],
  uint16: [Uint16Array, "<u2"],
  uint8: [Uint8Array, "|u1"],
  uint4: [Uint8Array, "|u1"],
  uint2: [Uint8Array, "|u1"],
  bool: [Uint8Array, "|b1"],
};

/** `special` says which bit patterns are not finite: IEEE's, all ones, minus zero, or none. */
function smallFloat(
  exponentBits: number,
  fractionBits: number,
  bias: number,
  special: "ieee" | "fn" | "fnuz" | "none",
) {
  const signBit = 1 << (exponentBits + fractionBits);
  return (bits: number): number => {
    const sign = bits & signBit ? -1 : 1;
    const exponent = (bits & (signBit - 1)) >> fractionBits;
    const fraction = (bits & ((1 << fractionBits) - 1)) / 2 ** fractionBits;
    if (special === "ieee" && exponent === (1 << exponentBits) - 1) return fraction ? NaN : sign * Infinity;
    if ((special === "fn" && (bits | signBit) === 2 * signBit - 1) || (special === "fnuz" && bits === signBit))
      return NaN;
    return sign * (exponent ? (1 + fraction) * 2 ** (exponent - bias) : fraction * 2 ** (1 - bias));
  };
}

const NARROW: Readonly<Record<string, (bits: number) => number>> = {
  float16: smallFloat(5, 10, 15, "ieee"),
  bfloat16: smallFloat(8, 7, 127, "ieee"),
  float8_e5m2: smallFloat(5, 2, 15, "ieee"),
  float8_e5m2fnuz: smallFloat(5, 2, 16, "fnuz"),
  float8_e4m3fn: smallFloat(4, 3, 7, "fn"),
  float8_e4m3fnuz: smallFloat(4, 3, 8, "fnuz"),
  float4_e2m1fn: smallFloat(2, 1, 1, "none"),
  float8_e8m0fnu: (bits) => (bits === 255 ? NaN : 2 ** (bits - 127)),
};

export function widen(dtype: string, buffer: ArrayBuffer): Float32Array {
  const convert = NARROW[dtype];
  if (!convert) throw new Error(`elements of type ${dtype} cannot be shown`);
  const bits = dtype.endsWith("16") ? new Uint16Array(buffer) : new Uint8Array(buffer);
  return Float32Array.from(bits, convert);
}

export function decodeElements(dtype: string, buffer: ArrayBuffer): Elements {
  const plain = PLAIN[dtype];
  return plain ? new plain[0](buffer) : widen(dtype, buffer);
}
