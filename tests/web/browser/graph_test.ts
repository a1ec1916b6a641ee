import assert from "node:assert/strict";
import { button, clickShape, eventually, find, model, shape, shapes, shows } from "./harness";
import { suite } from "./suite";

suite("the graph", {
  async "starts folded, and opens and folds on a click"(rig) {
    const page = await rig.attach(model("views.onnx"));
    assert.deepEqual([(await shape(page, "block")).open, (await shape(page, "repeat")).open], ["false", "false"]);
    await clickShape(page, "block");
    await shape(page, "block/Cast");
    await clickShape(page, "block");
    await eventually(async () => assert.ok(!(await shapes(page)).some(({ title }) => title === "block/Cast")));
  },

  async "recolours with new values and moves nothing"(rig) {
    const page = await rig.attach(model("views.onnx"), "--steps", "3");
    const boxes = async () => (await shapes(page)).map(({ box }) => box);
    await page.getByLabel("Colour", { exact: true }).selectOption("Colour: absmax");
    await find(page, "repeat");
    await shows(page.getByLabel("Details"), /^Loop/);
    rig.cli("break", "add", "repeat");
    await eventually(async () => assert.ok((await shape(page, "repeat")).selected));
    const before = await boxes();
    rig.cli("continue");
    await eventually(async () => assert.equal((await shape(page, "block")).text, "3 nodes +Inf"));
    assert.deepEqual(await boxes(), before);
    await page.getByLabel("Colour", { exact: true }).selectOption("Colour: health");
    await eventually(async () => assert.equal((await shape(page, "block")).text, "3 nodes NaN"));
  },

  async "sets a breakpoint in a node's gutter, and watches a scope from its menu"(rig) {
    const page = await rig.attach(model("views.onnx"));
    await clickShape(page, "pictures", { gutter: true });
    await shows(page.getByLabel("Breakpoints"), /pictures/);
    await page.keyboard.press("F8");
    await shows(page.locator(".where"), /^Breakpoint .* before pictures$/);
    await page.keyboard.press("f");
    await clickShape(page, "block", { button: "right" });
    await page
      .getByRole("dialog")
      .getByText(/^Watch w$/)
      .click();
    await shows(page.getByLabel("Watchpoints", { exact: true }), /nonfinite on block\/\*\* [34] tensors/);
  },

  async "finds a node by its source line, and shows its details"(rig) {
    const page = await rig.attach(model("views.onnx"));
    rig.cli("break", "add", "repeat");
    rig.cli("continue");
    await shows(page.getByLabel("Details"), /^Loop/);
    await find(page, "net.py:42");
    await shows(
      page.getByLabel("Details"),
      /^LeakyRelu .* in photos f32 18×3×32×32 -1 … 1 out pictures .* -0.5 … 1 alpha 0.5 net.py:42 forward y = leaky\(x\) 1 caller$/,
    );
  },

  async "works from the keyboard"(rig) {
    const page = await rig.attach(model("views.onnx"));
    for (const key of ["/", "ArrowDown", "Enter"]) await page.keyboard.press(key, { delay: 50 });
    await shows(page.getByLabel("Details"), /^block 3 nodes/);
    await page.keyboard.press("Enter");
    await shape(page, "block/copy");
    await page.keyboard.press("ArrowDown");
    await eventually(async () => assert.notEqual((await shapes(page)).find(({ selected }) => selected).title, "block"));
  },

  async "shows names as text, and can still break at and watch them"(rig) {
    const page = await rig.attach(model("views.onnx"));
    await find(page, "onerror");
    await shows(page.getByLabel("Details"), /^Neg <img src=x onerror="document.title=1"> a\*b, c /);
    await button(page, "Watch").click();
    await shows(page.locator(".point"), /1 tensor/);
    await button(page, "Breakpoint").click();
    await page.getByLabel("Breakpoints").waitFor();
    await page.keyboard.press("F8");
    await shows(page.locator(".where"), /^Breakpoint .* before <img src=x/);
    assert.equal(await page.locator("img[src=x]").count(), 0);
  },

  async "splits 100,000 flat names, and finds the last"(rig) {
    const page = await rig.attach(model("chain.onnx"), "--input", "x=normal");
    assert.match((await shapes(page))[1].label, /^x … n\d+$/);
    await find(page, "n99999");
    await eventually(async () => assert.ok((await shape(page, "n99999")).selected));
    assert.ok((await shapes(page)).length < 60, "what is off screen is culled");
  },
});
