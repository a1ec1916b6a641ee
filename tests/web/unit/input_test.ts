import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { parseNumber } from "../../../client-web/src/format";
import { decodeElements } from "../../../client-web/src/tensor/elements";
import { decodeNpy } from "../../../client-web/src/tensor/npy";

test("an .npy file is read however numpy laid it out, or refused with the cause", () => {
  const script = `
import io, numpy as np
a = np.arange(24).reshape(2, 3, 4)
for each in a.astype("f2"), a.astype(">f8"), np.asfortranarray(a.astype("i1")), np.asfortranarray(a.astype(">i4")), a * 1j:
    file = io.BytesIO()
    np.save(file, each)
    print(file.getvalue().hex())`;
  const lines = execFileSync(process.env.PYTHON, ["-c", script], { encoding: "utf8" }).trim().split("\n");
  const files = lines.map((hex) => Uint8Array.from(Buffer.from(hex, "hex")).buffer);
  ["float16", "float64", "int8", "int32"].forEach((expected, i) => {
    const { dtype, shape, data } = decodeNpy(files[i]);
    assert.deepEqual([dtype, shape], [expected, [2n, 3n, 4n]]);
    assert.deepEqual([...decodeElements(dtype, data.slice().buffer)], [...Array(24).keys()]);
  });
  assert.throws(() => decodeNpy(files[4]), /real numbers/);
  assert.throws(() => decodeNpy(files[0].slice(0, -2)), /46 bytes of data, not 48/);
  assert.throws(() => decodeNpy(new ArrayBuffer(40)), /not an .npy file/);
});

test("a typed number may be infinite or NaN, but not empty or ambiguous", () => {
  assert.deepEqual([" 1e-3 ", "-inf", "+Inf", "NaN", "−2"].map(parseNumber), [0.001, -Infinity, Infinity, NaN, -2]);
  for (const text of ["", " ", "1,5", "one"]) assert.equal(parseNumber(text), undefined);
});
