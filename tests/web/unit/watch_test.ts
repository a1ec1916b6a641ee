import assert from "node:assert/strict";
import { test } from "node:test";
import { complete, splitAtBytes } from "../../../client-web/src/watch/complete";
import { globToRegExp, literalGlob } from "../../../client-web/src/watch/glob";
import { NETWORK, treeOf } from "./graphs";

test("completion offers what may come next", () => {
  const offers = (before) =>
    complete(before, [treeOf(NETWORK)])
      .suggestions.map(({ text }) => text)
      .join(" ");
  assert.equal(offers("abs"), "absmax absmean");
  assert.equal(offers("fa"), "fault");
  assert.equal(offers("nan or (ze"), "zeros");
  assert.equal(offers("within(0, 1) "), "> >= < <= == !=");
  assert.equal(offers("within(0, "), "");
  assert.equal(offers("max > "), "");
  assert.equal(offers("max>3 "), "on op kind root and or for");
  assert.equal(offers("nan for 3 "), "steps");
  assert.equal(offers("nan on net/b"), "net/b/** net/b/MatMul net/b/Add");
  assert.equal(offers("nan op Relu,m"), "MatMul");
  assert.equal(offers("nan op Relu "), "on kind root");
  assert.equal(offers("nan kind p"), "parameter");
  assert.equal(offers("nan root "), "main");
  assert.equal(offers("nonfinite"), "");
});

test("an error's bytes are found in text that is not ASCII", () => {
  assert.deepEqual(splitAtBytes("nan on é knid x", 10, 4), ["nan on é ", "knid", " x"]);
});

test("globs match as the server's do, and any name can be made literal", () => {
  const matches = (glob, name) => globToRegExp(glob).test(name);
  assert.deepEqual(
    [matches("a/*", "a/b"), matches("a/*", "a/b/c"), matches("a/**", "a/b/c"), matches("a.?", "axb")],
    [true, false, true, false],
  );
  const name = "w[0]*(a+b)?\\$";
  assert.ok(matches(literalGlob(name), name));
  assert.ok(!matches(literalGlob("a*"), "ab"));
});
