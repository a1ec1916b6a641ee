import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { addWatch, button, eventually, find, model, pixelsOf, shows } from "./harness";
import { suite } from "./suite";

/** A page on views.onnx, stopped when most of it has run. */
async function look(rig, query) {
  const page = await rig.attach(model("views.onnx"));
  rig.cli("break", "add", "repeat");
  rig.cli("continue");
  await shows(page.getByLabel("Details"), /^Loop/);
  await find(page, query);
  await page.getByLabel("Heat map").waitFor();
  return page;
}

suite("a tensor", {
  async "shows its summary, and walks its non-finite elements"(rig) {
    const page = await look(rig, "grid");
    await shows(page.getByLabel("Tensor"), /f32 3×4×5 .* 1 NaN 1 \+Inf 1 -Inf min 0 max 234 /);
    await page.getByLabel("Histogram").waitFor();
    const element = page.getByLabel("Selected element");
    await shows(element, /^\[0, 1, 2\] = NaN$/);
    for (const [key, expected] of [
      ["n", /^\[1, 0, 4\] = \+Inf$/],
      ["n", /^\[2, 3, 0\] = -Inf$/],
      ["n", /^\[0, 1, 2\] = NaN$/],
      ["N", /^\[2, 3, 0\] = -Inf$/],
    ]) {
      await page.keyboard.press(key);
      await shows(element, expected);
    }
    for (const kind of ["--nan", "--posinf", "--neginf"])
      assert.ok((await pixelsOf(page.getByLabel("Heat map"), kind)) > 100);
  },

  async "is a table along any axes"(rig) {
    const page = await look(rig, "half");
    await shows(page.getByLabel("Selected element"), /NaN/);
    await button(page, "Table").click();
    await button(page, "Enlarge").click();
    const table = page.getByLabel("Values");
    await shows(table, /^0 1 2 3 4 0 0 1 2 3 4 1 10 11 NaN 13 14 2 /);
    await page.getByLabel("Axis 2").fill("4");
    await shows(table, /^0 1 2 3 0 4 14 24 34 1 \+Inf 114 124 134 2 204 214 224 234$/);
    await button(page, "Swap rows and columns").click();
    await shows(table, /^0 1 2 0 4 \+Inf 204 1 14 114 214 /);
    await table.getByText("214").click();
    await shows(page.getByLabel("Selected element"), /^\[2, 1, 4\] = 214$/);
  },

  async "downloads as a file that numpy reads"(rig) {
    const page = await look(rig, "grid");
    for (const [name, dtype] of [
      ["grid", "float32"],
      ["half", "float16"],
      ["brain", "float32"],
    ]) {
      await find(page, name);
      await shows(page.getByLabel("Tensor"), new RegExp(`^${name} .*NaN`));
      const [download] = await Promise.all([page.waitForEvent("download"), page.keyboard.press("d")]);
      assert.equal(download.suggestedFilename(), `${name}.npy`);
      const script = "import numpy, sys; a = numpy.load(sys.argv[1]); print(a.dtype, a.shape, a[2, 3, 4], a[0, 1, 2])";
      const printed = execFileSync(process.env.PYTHON, ["-c", script, await download.path()], { encoding: "utf8" });
      assert.equal(printed.trim(), `${dtype} (3, 4, 5) 234.0 nan`);
    }
  },

  async "is a page of images where it looks like them"(rig) {
    const page = await look(rig, "pictures");
    await button(page, "Images").click();
    const images = page.locator(".images canvas");
    await eventually(async () => assert.equal(await images.count(), 16));
    await button(page, "Next images").click();
    await eventually(async () => assert.equal(await images.count(), 2));
  },

  async "shows one NaN in four million, and zooms to it"(rig) {
    const page = await rig.attach(model("plane.onnx"));
    await addWatch(page, "nan");
    await page.keyboard.press("F8");
    await shows(page.getByLabel("Selected element"), /^\[1748, 1234\] = NaN$/);
    const marked = () => pixelsOf(page.getByLabel("Heat map"), "--nan");
    await eventually(async () => assert.ok((await marked()) > 30));
    await shows(page.locator(".scale"), /a cell is/);
    await page.keyboard.press("n");
    await button(page, "Show all").waitFor();
    await eventually(async () => assert.doesNotMatch(await page.locator(".scale").innerText(), /a cell is/));
    assert.ok((await marked()) > 30);
  },

  async "that is a parameter shows its previous value and its change"(rig) {
    const page = await rig.attach(model("counter.json"));
    rig.cli("step", "--steps", "3");
    await page.getByLabel("Details").waitFor();
    await find(page, "w");
    await button(page, "Table").click();
    const table = page.getByLabel("Values");
    await shows(table, / 3 6 9 1200$/);
    await page.getByLabel("Version").selectOption("Previous");
    await shows(table, / 2 4 6 800$/);
    await page.getByLabel("Version").selectOption("Change");
    await shows(table, / 1 2 3 400$/);
    await page.getByLabel("ignore %").fill("1");
    await page.keyboard.press("Tab");
    await shows(table, / 0 0 0 400$/);
  },

  async "that is pinned is plotted over steps, live"(rig) {
    const page = await rig.attach(model("counter.json"));
    await find(page, "least");
    await button(page, "Pin: plot over steps").click();
    const plot = page.getByLabel("History of least");
    await plot.waitFor();
    rig.cli("step", "--steps", "40");
    await shows(plot.locator("output"), /^40 at step 39$/);
    await eventually(async () => assert.ok((await pixelsOf(plot.locator("canvas"), "--accent")) > 0));
    await button(page, "Continue").click();
    await shows(plot.locator("output"), /(at step |–)[\d,]{3,}$/);
    await button(page, "Hide the plot").click();
    await plot.waitFor({ state: "detached" });
    await button(page, "Unpin and delete its history").click();
    await eventually(() => assert.deepEqual(rig.cli("history"), []));
  },
});
