// Every pane shows one moment. walk_test.ts tries this at random.
import assert from "node:assert/strict";
import { addWatch, button, downloadBy, eventually, find, model, python, shape, shows } from "./harness";
import { suite } from "./suite";

const position = (page) => page.locator(".position");
const operands = (page) => page.getByLabel("Inputs and outputs");
const tensor = (page) => page.getByLabel("Tensor", { exact: true });
const table = (page) => page.getByLabel("Values");

async function look(page, name, view?) {
  await find(page, name);
  await shows(tensor(page), new RegExp(`^${name} `));
  if (view) await button(page, view).click();
}

async function enter(page, field, text) {
  await field.fill(text);
  await page.keyboard.press("Enter");
}

async function set(page, name, text) {
  await look(page, name);
  await button(page, "Set…").click();
  await enter(page, page.getByLabel("New value"), text);
}

suite("one moment", {
  async "a fault stops at its origin, and is one row however often it is passed"(rig) {
    const page = await rig.debug(model("faulty.json"));
    const go = async (label, place) => {
      await button(page, label).click();
      await shows(position(page), new RegExp(`^step ${place}$`));
    };
    await shows(position(page), /^step 5 .* after loss\/Log$/);
    await go("Step over", "5 .* before loss/Transpose");
    await go("Step back", "5 .* before loss/Log");
    await look(page, "entropy");
    await go("Run to here", "5 .* after loss/Log");
    await look(page, "entropy");
    await go("Run to here", "5 .* before loss/Mul");
    await shows(operands(page), /in w f32 2 0 … 9 /);
    await page.getByLabel("Number of steps").fill("20");
    await go("Go back steps", "0 .* before next");
    await go("Continue", "5 .* after loss/Log");
    await shows(page.locator(".state"), /^Hit$/);
    assert.equal(await page.locator(".cause").count(), 1);
    assert.equal(rig.cli("hits", "--all").length, 1);
  },

  async "a breakpoint in a loop shows its iteration, and labels or leaves out the one before"(rig) {
    const page = await rig.attach(model("pole.onnx"));
    rig.cli("break", "add", "acc", "--if", "iteration == 3");
    rig.cli("continue");
    await shows(position(page), /loop #3 before acc$/);
    await shows(operands(page), /^in twice f32 \S* ?iteration 3 24 in f f32 \S* ?iteration 3 3 out acc\D*(f32\D*)?$/);
    await shows(tensor(page), /^twice .* step 0, iteration 3 .* = 24$/);
    await look(page, "acc");
    await shows(tensor(page), /step 0, iteration 2 .* From an earlier run or iteration.* = 12$/);
  },

  async "a fault in a loop shows the iteration that had it"(rig) {
    const page = await rig.debug(model("pole.onnx"));
    await shows(position(page), /loop #3 after q$/);
    await shows(operands(page), /^in acc .* 27 in d .* iteration 3 0 out q .* iteration 3 1? ?\+Inf$/);
    await shows(tensor(page), /^q .* iteration 3 .* = \+Inf/);
    await eventually(async () => assert.match((await shape(page, "q")).text, /\+Inf$/));
  },

  async "the plot, Details and the tensor agree at another step"(rig) {
    const page = await rig.attach(model("count.json"));
    await look(page, "product");
    await operands(page).getByTitle("w", { exact: true }).click();
    await button(page, "Pin: plot over steps").click();
    await page.locator(".plot").waitFor();
    rig.cli("step", "--steps", "200");
    await shows(tensor(page), /^w .* step 200 /);
    await enter(page, page.getByRole("spinbutton", { name: "at step" }), "50");
    await shows(tensor(page), /^w .* step 50 .* mean 51\.5 /);
    await shows(page.locator(".plot output"), /^51\.5 at step 50$/);
    await shows(page.locator(".values"), /^In step 50 in w f32 4 50 … 53 .* out product f32 4 50 … 53$/);
    await shows(page.getByLabel("Colours"), /step 50$/);
    await shows(page.getByLabel("Shown moment"), /^Showing step 50\. The target is elsewhere/);
    await button(page, "Back to the target").click();
    await shows(page.locator(".values"), /^In step 200 in w f32 4 200 … 203 /);
  },

  async "a hit on an update shows and downloads the values that it saw, from ahead or behind"(rig) {
    const page = await rig.attach(model("count.json"), "--watch", "max > 10 on w", "--on-hit", "continue");
    for (const step of ["30", "2"]) {
      rig.cli("goto", "--step", step);
      await shows(position(page), new RegExp(`^step ${step} `));
      await page.locator(".cause").first().click();
      await button(page, "Table").click();
      await shows(tensor(page), /^w .* step 7, after the update /);
      await shows(table(page), / 8 9 10 11$/);
      await shows(page.locator(".values"), /^In step 7 in w .* updated 8 … 11 .* out next f32 4 8 … 11$/);
      const file = await downloadBy(page, () => button(page, "Download as .npy").click());
      assert.equal(python("import numpy, sys; print(*numpy.load(sys.argv[1]))", file), "8.0 9.0 10.0 11.0");
      await button(page, "Show the present").click();
      await button(page, "Show them as they were").click();
      await shows(table(page), / 8 9 10 11$/);
    }
  },

  async "at the end, an edit computes the run again, for the studies too"(rig) {
    const page = await rig.debug(model("squares.onnx"), "--reference", model("squares.onnx"));
    await set(page, "x", "2");
    await shows(page.locator(".state"), /^Edited$/);
    await look(page, "shifted", "Table");
    await shows(table(page), / 2 3$/);
    await button(page, "Study").click();
    await button(page, "Precision in float16").click();
    await shows(page.getByLabel("Precision", { exact: true }), /square Mul 4 /);
    await button(page, "Study").click();
    await button(page, "Diff against the reference").click();
    await shows(page.getByLabel("Diff", { exact: true }), /element \[1\] is 3, and the reference's is 401/);
  },

  async "at the end, a step does not end the target, and it can be run again"(rig) {
    const page = await rig.debug(model("count.json"), "--steps", "1");
    assert.ok(await button(page, "Step over").isDisabled());
    await page.keyboard.press("F10");
    await shows(page.locator(".notices"), /at its end, so nothing follows/);
    await button(page, "Restart").click();
    await shows(position(page), /^step 0 .* before product$/);
    await button(page, "Continue").click();
    await shows(page.locator(".state"), /^At the end$/);
    await look(page, "loss");
    await button(page, "Run to here").click();
    await shows(position(page), /^step 0 .* before loss$/);
    await shows(operands(page), /^in doubled f32 4 0 … 6 /);
  },

  async "numbers that differ look different, and wide ones are whole"(rig) {
    const page = await rig.attach(model("digits.onnx"));
    await addWatch(page, "max > 1.0001 on near_copy");
    await page.keyboard.press("F8");
    await shows(page.locator(".cause"), /max 1\.00011 > 1\.0001/);
    await look(page, "wide", "Heat map");
    await shows(page.locator(".scale"), /^1e-300 1e300/);
    await look(page, "near", "Table");
    await shows(table(page), / 0 1 1\.00001 1\.00002 1 1\.00003 /);
    await set(page, "whole", "9007199254740993");
    await shows(table(page), / 9007199254740993 9007199254740993$/);
  },

  async "a constant image is grey, and each NaN in it has a marker"(rig) {
    const page = await rig.attach(model("digits.onnx"));
    await look(page, "spotted", "Images");
    await shows(page.locator(".scale"), /^grey 1/);
    // Beside an element that is NaN, only a marker has its colour.
    const colorAt = (row, column) =>
      page.locator(".images canvas").evaluate(
        (canvas, [y, x]) => {
          const [left, top] = [((x + 0.5) * canvas.width) / 200 + 4.5, ((y + 0.5) * canvas.height) / 200];
          return [...canvas.getContext("2d").getImageData(left, top, 1, 1).data.slice(0, 3)];
        },
        [row, column],
      );
    await eventually(async () => assert.deepEqual(await colorAt(100, 100), [128, 128, 128]));
    for (const at of [50, 150]) {
      const [red, green] = await colorAt(at, at);
      assert.ok(red > green + 100);
    }
  },
});
