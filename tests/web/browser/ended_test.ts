// What has ended: targets from before a restart, and dumps.
import assert from "node:assert/strict";
import { once } from "node:events";
import { join } from "node:path";
import { addWatch, button, eventually, find, model, python, shape, shows } from "./harness";
import { suite } from "./suite";

const WRITE_DUMP = `
import pathlib, sys
sys.path.insert(0, "tests")
from mindspore.dumps import write_dump
from mindspore.network import put
write_dump(pathlib.Path(sys.argv[1]), [0, 1] * 4, put(2, -1), skip=(1,), saved=sys.argv[2])`;

/** Two roots take turns, and element [2, 1] of the batch of step 4 is -1. Step 1 is missing. */
function openDump(rig, saved) {
  const folder = join(rig.folder, "dump");
  python(WRITE_DUMP, folder, saved);
  rig.start("open", folder, "--server", rig.grpc).stdout.resume();
  return rig.open();
}

const tensor = (page) => page.getByLabel("Tensor", { exact: true });
const why = (page) => page.getByLabel("Why", { exact: true });

suite("what has ended", {
  async "opens at its hit after a restart, with its cause, history and kept tensors"(rig) {
    const live = await rig.attach(model("faulty.json"), "--watch", "fault");
    await find(live, "aside");
    await button(live, "Pin: plot over steps").click();
    await live.getByLabel("History of aside").waitFor();
    await button(live, "Continue").click();
    await shows(live.locator(".state"), /^Hit$/);
    await eventually(() => assert.ok(rig.cli("targets")[0].kept_tensors >= 2));
    rig.cli("watch", "add", "inf"); // answered once all before it is on disk
    await live.close();
    for (const child of rig.children) await rig.end(child);
    await rig.serve();

    const page = await rig.open();
    await shows(page.locator(".state"), /^Lost$/);
    await shows(why(page), /Log\(0\) gives -inf/);
    await eventually(async () => assert.ok((await shape(page, "loss/Log")).selected));
    await shows(tensor(page), /^logs f32 2 · step 5, kept/);
    await shows(page.getByLabel("Selected element"), /^\[1\] = -Inf$/);
    await shows(page.getByLabel("History of aside").locator("output"), /^1\.85914 at step 5$/);
    await page.getByLabel("Kept tensors").getByText("w", { exact: true }).click();
    await shows(tensor(page), /^w f32 2 · step 5, kept .* min 0 max 9 /);
    await find(page, "aside");
    await shows(tensor(page), /only the tensors of its hits were kept/);
  },

  async "shows what went unchecked from the start, and what was checked at the end"(rig) {
    const page = await rig.attach(
      model("faulty.json"),
      "--watch",
      "nan on <b>nowhere",
      "--watch",
      "nan on aside kind activation",
    );
    await shows(page.getByLabel("Unchecked"), /^Not checked the watch 'nan on <b>nowhere'.* matches nothing/);
    await button(page, "Continue").click();
    await shows(page.locator(".where"), /^Ended 1 unchecked after/);
    await shows(page.getByLabel("Coverage"), /^Checked 10 tensors in 10 full steps with 2 watches; 1 thing unchecked$/);
  },

  async "shows the server's notices until they are dismissed"(rig) {
    await rig.end(rig.server);
    await rig.serve("--disk-budget", "1M");
    const watching = await rig.open();
    await watching.locator(".welcome").waitFor();
    await once(rig.run(model("chain.onnx"), "--input", "x=normal", "--no-wait"), "exit");
    await shows(watching.getByLabel("Server notices"), /--disk-budget/);
    await watching.close();
    const later = await rig.open();
    await shows(later.getByLabel("Server notices"), /--disk-budget/);
    await button(later, "Dismiss the notices").click();
    await later.getByLabel("Server notices").waitFor({ state: "detached" });
  },

  async "reads a dump at any step, asks why, and checks a new watch"(rig) {
    const page = await openDump(rig, "tensor");
    await shows(page.locator(".where"), /^Dump step 4 of 8 graph_0/);
    await shows(page.getByLabel("Notes"), /3 of the 4 runs of graph_1/);
    await shows(page.getByLabel("Selected element"), /^\[2, 1\] = NaN$/);
    await find(page, "Tanh");
    await button(page, "Close Why").click();
    await button(page, "Why?").click();
    await shows(why(page), /Log\(-1\) gives NaN/);

    await page.getByLabel("Show step").fill("2");
    await page.keyboard.press("Enter");
    await shows(tensor(page), /Log-op0 f32 4×3 · step 2 /);
    await addWatch(page, "step == 3 and max > 0 op Sigmoid kind activation");
    await page.locator(".hits").getByText("Sigmoid-op8").click();
    await shows(tensor(page), /Sigmoid-op8 f32 4×2 · step 3/);
  },

  async "says what a dump of statistics lacks, and which watch it refuses"(rig) {
    const page = await openDump(rig, "statistic");
    await shows(tensor(page), /1 NaN min \S+ max \S+ mean \S+ there is only a summary/);
    await addWatch(page, "std > 1");
    await shows(page.locator(".point .warning"), /target 'dump' refuses 'std'/);
    await shows(page.locator(".notices"), /^$/);
  },
});
