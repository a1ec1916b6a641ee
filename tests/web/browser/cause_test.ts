import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { addWatch, button, downloadBy, eventually, find, model, pixelsOf, python, shapes, shows } from "./harness";
import { suite } from "./suite";

const RUN_TEST_CASE = `
import sys, zipfile, onnx, onnxruntime
case = zipfile.ZipFile(sys.argv[1])
session = onnxruntime.InferenceSession(case.read("model.onnx"))
read = lambda name: onnx.numpy_helper.to_array(onnx.load_tensor_from_string(case.read(f"test_data_set_0/{name}.pb")))
outputs = session.run(None, {each.name: read(f"input_{i}") for i, each in enumerate(session.get_inputs())})
print(*[node.op_type for node in onnx.load_from_string(case.read("model.onnx")).graph.node], outputs[-1][1], read(f"output_{len(outputs) - 1}")[1])`;

suite("causes and the past", {
  async "a fault shows its cause at once, draws its path, and can be extracted"(rig) {
    const page = await rig.attach(model("faulty.json"));
    await addWatch(page, "fault");
    await page.keyboard.press("F8");
    const why = page.getByLabel("Why", { exact: true });
    await shows(
      why,
      /Log\(0\) gives -inf.* logs\[1\] at loss\/Log step 5 › train loss.py:9 entropy w \* log\(w\) .*Try /,
    );
    const path = why.getByLabel("Path");
    await shows(path, /loss\/Log Log\(0\) is -inf loss\/Mul -inf \* 0 is NaN$/);
    await page.getByLabel("Show copies").click();
    await shows(path, /is -inf loss\/Transpose .* loss\/Mul/);
    await page.keyboard.press("f");
    await eventually(async () => {
      const drawn = (await shapes(page)).filter(({ onPath }) => onPath).map(({ title }) => title);
      assert.deepEqual(drawn.sort(), ["loss/Log", "loss/Mul", "loss/Transpose"]);
      assert.ok((await pixelsOf(page.locator("#graph"), "--trail")) > 200);
    });
    await path.getByText("loss/Mul").click();
    await shows(page.getByLabel("Details"), /^Mul loss\/Mul/);
    await shows(page.getByLabel("Selected element"), /^\[1\] = NaN$/);

    const whole = await downloadBy(page, () => button(page, "Extract path").click());
    assert.match(python(RUN_TEST_CASE, whole), /^Log Transpose Mul nan nan$/);
    const one = await downloadBy(page, () => button(page, "Extract").click());
    assert.match(python(RUN_TEST_CASE, one), /^Mul nan nan$/);
    await button(page, "Close Why").click();
    await eventually(async () => assert.equal(await pixelsOf(page.locator("#graph"), "--trail"), 0));
  },

  async "why follows a tensor or a chosen element, and says when there is nothing wrong"(rig) {
    const page = await rig.attach(model("views.onnx"));
    rig.cli("break", "add", "repeat");
    rig.cli("continue");
    await shows(page.getByLabel("Details"), /^Loop/);
    await find(page, "pictures");
    await button(page, "Why?").click();
    await shows(page.locator(".notices"), /finite/);
    const why = page.getByLabel("Why", { exact: true });
    const element = page.getByLabel("Selected element");
    await find(page, "half");
    await shows(element, /NaN/);
    await page.keyboard.press("N");
    await shows(element, /-Inf/);
    await button(page, "Why this one?").click();
    await shows(why, /stored\[2, 3, 0\]/);
    await find(page, "brain");
    await shows(page.getByLabel("Tensor"), /^brain/);
    await page.keyboard.press("y");
    await shows(why, /stored\[0, 1, 2\]/);
  },

  async "the target goes back by nodes, steps, hits, writes and the timeline"(rig) {
    const page = await rig.attach(model("faulty.json"));
    const position = page.locator(".position");
    await button(page, "Previous hit").click();
    await shows(page.locator(".notices"), /no hit before this/);
    rig.cli("watch", "add", "min == 3 on next kind activation");
    rig.cli("continue");
    rig.cli("step", "--steps", "3");
    await shows(position, /^step 4 /);
    await button(page, "Step back").click();
    await shows(position, /^step 3 .* before aside$/);
    await find(page, "w");
    await button(page, "Last write").click();
    await shows(position, /^step 2 .* next$/);
    await button(page, "Previous hit").click();
    await shows(position, /^step 1 .* after next$/);
    await shows(page.getByLabel("Selected hit"), /held at step 1/);
    await button(page, "Go back steps").click();
    await shows(position, /^step 0 /);

    await button(page, "Remove").click();
    await button(page, "Add the recommended set").waitFor();
    const { x, y, width } = await page.getByRole("slider").boundingBox();
    for (const [from, to] of [
      [0, 8],
      [8, 3],
    ]) {
      await page.locator(".timeline.movable").waitFor();
      await page.mouse.move(x + (width * (from + 0.5)) / 10, y + 5);
      await page.mouse.down();
      await page.mouse.move(x + (width * (to + 0.5)) / 10, y + 5);
      await shows(page.locator(".axis .goal"), new RegExp(`^${to}$`));
      await page.mouse.up();
      await shows(page.locator(".where"), new RegExp(`^Paused step ${to} `));
    }
    await page.getByRole("slider").press("ArrowLeft");
    await shows(position, /^step 2 /);
  },

  async "a tensor is shown as it was, searched for, and set"(rig) {
    const page = await rig.attach(model("counter.json"));
    rig.cli("step", "--steps", "30");
    await page.getByLabel("Details").waitFor();
    await find(page, "w");
    await button(page, "Table").click();
    const table = page.getByLabel("Values");
    await shows(table, / 30 60 90 12000$/);
    await page.getByRole("spinbutton", { name: "at step" }).fill("7");
    await page.keyboard.press("Enter");
    await shows(table, / 7 14 21 2800$/);
    await button(page, "Show the present").click();
    await shows(table, / 30 60 90 12000$/);

    await button(page, "Set…").click();
    await page.getByLabel("New value").fill("0.5");
    await page.keyboard.press("Enter");
    await shows(table, / 0.5 0.5 0.5 0.5$/);
    const file = join(rig.folder, "w.npy");
    python("import numpy, sys; numpy.save(sys.argv[1], [4.0, 3, 2, 1])", file);
    await button(page, "Set…").click();
    await page.locator("input[type=file]").setInputFiles(file);
    await shows(table, / 4 3 2 1$/);

    await addWatch(page, "max > 4100 on next");
    await button(page, "When did this first hold?").click();
    await shows(page.getByLabel("First held"), /^First held at step 10 .* max 4400 > 4100/);
    await button(page, "Go there").click();
    await shows(page.locator(".position"), /^step 10 /);
  },

  async "going back warns that an input file has changed"(rig) {
    const file = join(rig.folder, "x.npy");
    const save = (value) => python(`import numpy, sys; numpy.save(sys.argv[1], numpy.float32([1, ${value}]))`, file);
    save(2);
    const page = await rig.attach(model("negative.onnx"), "--steps", "5", "--input", `x=${file}`);
    rig.cli("step", "--steps", "3");
    await shows(page.locator(".position"), /^step 3 /);
    save(3);
    await page.keyboard.press("Control+F9");
    await shows(page.locator(".remark.warning"), /x\.npy.* changed/);
  },

  async "long work shows its progress and is cancelled"(rig) {
    const page = await rig.attach(model("slow.json"));
    rig.cli("step", "--steps", "400");
    await addWatch(page, "nan");
    await button(page, "When did this first hold?").click();
    const progress = page.getByLabel("Progress");
    await shows(progress, /^Searching the past .*\d+ of \d+/);
    await button(page, "Cancel").dispatchEvent("click");
    await progress.waitFor({ state: "detached" });
    assert.equal(await page.getByLabel("First held").count(), 0);
    await page.keyboard.press("F10");
    await shows(page.locator(".position"), /^step 400 .* before plane$/);
  },

  async "precision reports what overflows, and gives the keep list"(rig) {
    const page = await rig.attach(model("squares.onnx"), "--steps", "2");
    rig.cli("step", "--steps", "1");
    await button(page, "Study").click();
    assert.equal(await button(page, "Diff against the reference").count(), 0);
    await button(page, "Precision in float16").click();
    const report = page.getByLabel("Precision", { exact: true });
    await shows(report, /error of ∞, .* 2 nodes kept .* shift 1 of 2 1e-9 .* square Mul 160000 0.409× keep: range/);
    await shows(report, /Unchecked: the rest of a run of root .squares./);
    const list = await downloadBy(page, () => button(page, "Download the keep list").click());
    assert.deepEqual(JSON.parse(readFileSync(list, "utf8")), ["square", "size"]);
    await button(page, "square Mul").click();
    await shows(page.getByLabel("Details"), /^Mul square/);
    await button(page, "bfloat16").click();
    await shows(report, /in bfloat16 has an error of [\d.]+%\. /);
    await button(page, "int8").click();
    await shows(report, /Unchecked: every node: none applies a constant float32 matrix/);
  },

  async "diff names the node that diverges from the reference"(rig) {
    const page = await rig.attach(model("squares.onnx"), "--steps", "2", "--reference", model("other_squares.onnx"));
    rig.cli("step", "--steps", "1");
    await button(page, "Study").click();
    await button(page, "Diff against the reference").click();
    const report = page.getByLabel("Diff", { exact: true });
    await shows(
      report,
      /shifted Add against shifted .* SQNR [\d.]+ dB effect [\d.]+% weight shift against shift .* 2 of 2 weights paired; outputs differ by 20%/,
    );
    await button(page, "shifted").click();
    await shows(page.getByLabel("Details"), /^Add shifted/);
    await page.getByLabel("Tolerances").fill("200%");
    await page.keyboard.press("Enter");
    await shows(
      report,
      /No divergence in what was compared\. Unchecked: the rest of a run of root .squares.: it has not/,
    );
  },
});
