// The health pane: its curves, its heat map, and what is marked on them.
import assert from "node:assert/strict";
import { join } from "node:path";
import { DEMO, button, eventually, pixelsOf, python, shows } from "./harness";
import { Scripted } from "./scripted";
import { suite } from "./suite";

const [STEPS, LAYERS, GUTTER] = [4000, 40, 170];

// The last layer has no gradient. With a scale of 1 or more, the loss spikes at step 2,501, and four layers go wrong.
const WRITE_RECORD = `
import sys
sys.path.insert(0, "tests")
import numpy as np, records
path, scale, rank, ranks = sys.argv[1], *map(int, sys.argv[2:])
loss, norms = np.full((${STEPS}, 1), 2.0 + rank, np.float32), np.ones((${STEPS}, ${LAYERS}), np.float32)
if scale:
    loss[2501], norms[2501, 5], norms[:, 10], norms[2000:, 20], norms[3000, 30] = 99, 1e6, 1e-7, records.ABSENT, np.nan
names = [f"layer{i}" for i in range(${LAYERS})]
tables = {"loss": (["loss"], loss), "gradient_norm": (names[:-1], norms[:, :-1])}
tables["weight_norm"] = (names, np.ones((1, ${LAYERS})))
records.write(path, tables, rank=rank, ranks=ranks)`;

function open(rig, ...files) {
  const paths = files.map(([name, ...settings]) => {
    python(WRITE_RECORD, join(rig.folder, name), ...settings.map(String));
    return join(rig.folder, name);
  });
  rig.cli("open", ...paths);
}

const map = (page) => page.getByLabel("Layers by steps");
const readings = (page) => page.getByLabel("Readings");

async function placeOf(page, layer, step, [first, end] = [0, STEPS], layers = LAYERS) {
  const { width, height } = await map(page).boundingBox();
  return {
    x: GUTTER + ((step + 0.5 - first) / (end - first)) * (width - GUTTER),
    y: ((layer + 0.5) / layers) * height,
  };
}

/** The names of the palette's colours that a layer's row has. */
async function coloursOf(page, layer) {
  const { y } = await placeOf(page, layer, 0);
  return map(page).evaluate(
    (canvas, [left, top]) => {
      const { data } = canvas.getContext("2d").getImageData(left, top, canvas.width - left, 1);
      const seen = new Set();
      for (let i = 0; i < data.length; i += 4) seen.add((data[i] << 16) | (data[i + 1] << 8) | data[i + 2]);
      const style = getComputedStyle(canvas);
      const has = (name) => seen.has(parseInt(style.getPropertyValue(`--${name}`).trim().slice(1), 16));
      return ["warm", "cold", "muted", "nan", "neutral"].filter(has).join();
    },
    [GUTTER, Math.floor(y)],
  );
}

suite("health", {
  async "shows the layers that stand out, and keeps a single step's extreme at every zoom"(rig) {
    open(rig, ["sick.health", 1, 0, 0]);
    const page = await rig.open();
    await shows(readings(page), /^loss 2 in steps 3,992–3,999$/);
    const colours = await Promise.all([0, 5, 10, 20, 30, 39].map((layer) => coloursOf(page, layer)));
    assert.deepEqual(colours, ["neutral", "warm,neutral", "cold", "muted,neutral", "nan,neutral", "muted"]);
    await map(page).hover({ position: await placeOf(page, 5, 2500) });
    await shows(page.getByLabel("Layer", { exact: true }), /^layer5 1 … 1e6 in steps 2,496–2,503$/);

    const { x, y } = await map(page).boundingBox();
    await page.mouse.move(x + (await placeOf(page, 0, 2450)).x, y + 5);
    await page.mouse.down();
    await page.mouse.move(x + (await placeOf(page, 0, 2550)).x, y + 5, { steps: 3 });
    await page.mouse.up();
    await shows(readings(page), /^loss 2 at step 2,5\d\d$/);
    const [first, last] = await eventually(() => /steps=(\d+)-(\d+)/.exec(page.url()).slice(1).map(Number));
    await map(page).click({ position: await placeOf(page, 5, 2501, [first, last + 1]) });
    await shows(readings(page), /^layer5 1e6 at step 2,501$/);
    await button(page, "Show all").click();
    await shows(readings(page), /^layer5 1 … 1e6 in steps 2,496–2,503$/);
  },

  async "lays ranks over each other, and two runs"(rig) {
    open(rig, ["base.health", 0, 0, 0], ["job.rank0.health", 1, 0, 2], ["job.rank1.health", 0, 1, 2]);
    const page = await rig.open();
    await page.getByLabel("Compare with").selectOption("All ranks");
    await shows(readings(page), /^job\/0 loss 2 in .* job\/1 loss 3 in /);
    assert.ok((await pixelsOf(page.getByLabel("Curves"), "--warm")) > 100);
    await page.getByLabel("Compare with").selectOption({ index: 2 });
    await shows(readings(page), /^job\/0 loss 2 in .* base loss 2 in /);
    await shows(page.getByLabel("Health", { exact: true }), /÷2 ×2/);
    assert.deepEqual([await coloursOf(page, 0), await coloursOf(page, 10)], ["neutral", "cold"]);
  },

  async "opens a running job on its record, and a click goes to that layer and step"(rig) {
    rig.run(DEMO, "--no-wait", "--steps", "1000000000");
    const page = await rig.open();
    await shows(readings(page), /^generator:loss .* discriminator:loss /);
    await button(page, "Pause").click();
    await shows(page.locator(".state"), /^Paused$/);
    await map(page).waitFor({ state: "detached" });
    await page.evaluate(() => (location.hash += "&health=on&steps=0-9"));
    await shows(readings(page), /at step 9$/);
    await map(page).click({ position: await placeOf(page, 2, 4, [0, 10], 8) });
    await shows(page.getByLabel("Shown moment"), /^Showing step 4\b/);
    await shows(page.getByLabel("Tensor", { exact: true }), /generator\.w2\.grad/);
    const { summary } = rig.cli("print", "generator:generator.w2.grad", "--step", "4")[0];
    const norm = Math.sqrt(summary.count * (summary.mean ** 2 + summary.std ** 2));
    const shown = await eventually(
      async () => /^generator\.w2 (\S+) at step 4$/.exec(await readings(page).innerText())[1],
    );
    assert.ok(Math.abs(shown / norm - 1) < 1e-4, `${shown} and ${norm}`);
  },

  async "marks spikes and mistakes, and lists those with their line, evidence and remedy"(rig) {
    const target = new Scripted(rig, {});
    const values = [{ name: "loss", kind: "activation", update: -1 }];
    target.graph({ blocks: [{ owner: -1 }], nodes: [{ name: "n", op: "Mean", outputs: [0] }], values });
    const loss = (step) => [0, step, 0, 8, step, 0, 0, 1, ...new Uint8Array(Float32Array.of(step).buffer)];
    target.event("health", Uint8Array.from([14, 0, 0, 2, 108, 0, ...[0, 20, 40, 60].flatMap(loss)]));
    const source = [{ file: "train.py", line: 31, text: "loss.backward()" }];
    const position = { root: "model", node: "n", step: 20n, source };
    const words = { reason: "The gradient <b>grew</b>.", remedy: "Call zero_grad()." };
    target.event("mistake", { rule: "gradients-not-cleared", position, ...words });
    const page = await rig.open();
    await shows(
      page.getByLabel("Mistakes"),
      /gradients-not-cleared step 20 train.py:31 loss.backward\(\) The gradient <b>grew<\/b>. Call zero_grad\(\).$/,
    );
    await button(page, "mistake at step 20").click();
    await page.locator(".mistakes [aria-current=true]").waitFor();
    const at = { ...position, step: 40n };
    target.event("hit", { count: 1n, group: 1n, watch: "spike", tensor: "loss", position: at, summary: {} });
    await button(page, "spike at step 40").click();
    await page.locator(".hits [aria-current=true]").waitFor();
  },
});
