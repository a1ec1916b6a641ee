import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { gzipSync } from "node:zlib";

test("the whole client is at most 150 kB gzipped", () => {
  const sizes = process.env.WEB_FILES.split(" ").map((file) => gzipSync(readFileSync(file)).length);
  const total = sizes.reduce((a, b) => a + b);
  assert.ok(total <= 150_000, `${total} bytes`);
});
