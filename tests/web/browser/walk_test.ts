// At every stop of a random walk, each pane shows what numpy has at that moment. WALKS tries more.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { button, downloadBy, eventually, python, shapes, shows } from "./harness";
import { suite } from "./suite";

const MOVES = 24;
const WALK = "import runpy, sys; sys.path.append('tests'); runpy.run_module('walks', run_name='__main__')";
const KEYS = { step: "F10", "step --into": "F11", "step --out": "Shift+F11", continue: "F8", back: "Shift+F10" };

const numbers = ({ values }) => [values].flat().map(Number);
const placeOf = ({ step, node, frames, after }) => JSON.stringify([step, node, frames, after]);
const mean = (values) => values.reduce((a, b) => a + b) / values.length;

/** A number is shown with at least three digits. */
function assertShown(text, wanted) {
  assert.ok(Math.abs(Number(text) - wanted) <= 0.005 * Math.abs(wanted), `${text} is shown for ${wanted}`);
}

function assertRange(text, wanted) {
  const ends = text.split(" … ");
  assertShown(ends[0], Math.min(...numbers(wanted)));
  assertShown(ends.at(-1), Math.max(...numbers(wanted)));
}

/** With the page's keys, where it has one. */
async function make(rig, page, command) {
  if (command[1] === "--steps") await page.getByLabel("Number of steps").fill(command[2]);
  const key = command[1] === "--steps" ? "Control+F9" : KEYS[command.join(" ")];
  if (key) await page.keyboard.press(key);
  else rig.cli(...command);
}

function checkHeader(page, { step, root, frames, node, after, updated }) {
  const within = frames.map((frame) => `${frame.node} ${frame.branch ? `(${frame.branch})` : `#${frame.iteration}`} `);
  const place = updated ? "after the update" : `${after ? "after" : "before"} ${node}`;
  const rest = `${within.join("")}${place}`.replace(/[()]/g, "\\$&");
  return shows(page.locator(".position"), new RegExp(`^step ${step} of 40 ${root}( run \\d+)? ${rest}$`));
}

function checkDetails(page, own, operands) {
  return eventually(async () => {
    assert.equal(await page.locator(".values").getAttribute("aria-busy"), "false");
    const rows = await page
      .locator(".value > button:first-child")
      .evaluateAll((all) =>
        all.map((row) => [row.title, ...[".range", ".own"].map((part) => row.querySelector(part).textContent)]),
      );
    for (const name of operands) {
      const [[, range, label], wanted] = [rows.find(([title]) => title === name), own[name]];
      if (!wanted || wanted.stale) {
        assert.equal(range, "", name);
        continue;
      }
      assertRange(range, wanted);
      assert.equal(label, "iteration" in wanted ? `iteration ${wanted.iteration}` : wanted.updated ? "updated" : "");
    }
  });
}

/** The graph is coloured by absmax. A loop or branch also stands for its body, so it is left out. */
function checkGraph(page, tensors) {
  const own = { ...tensors.train, ...tensors.look };
  return eventually(async () => {
    const nodes = (await shapes(page)).filter(({ title }) => /^(H|F|UP|DOWN|R|NEXT|S|Z)$/.test(title));
    assert.ok(nodes.length);
    for (const { title, text } of nodes) {
      const [wanted, level] = [own[title.toLowerCase()], / ([\d.e]+)$/.exec(text)?.[1]];
      if (!wanted || wanted.stale) assert.equal(level, undefined, title);
      else assertShown(level, Math.max(...numbers(wanted).map(Math.abs)));
    }
  });
}

async function checkTensor(page, name, wanted) {
  const pane = page.getByLabel("Tensor", { exact: true });
  await page.getByLabel("Inputs and outputs").getByTitle(name, { exact: true }).first().click();
  if (!wanted) return shows(pane, new RegExp(`^${name} .*'${name}' has not been computed yet`));
  const { step, iteration, updated, stale } = wanted;
  const moment = `step ${step}${iteration === undefined ? "" : `, iteration ${iteration}`}`;
  await shows(pane, new RegExp(`^${name} [^·]*· ${moment}${updated ? ", after the update" : ""} Why`));
  await eventually(async () => {
    assert.equal(await pane.locator("[aria-busy=true]").count(), 0);
    assert.equal((await pane.innerText()).includes("From an earlier run"), stale);
    const cells = await pane.locator(Array.isArray(wanted.values) ? "td" : ".element b").allInnerTexts();
    assert.deepEqual(
      cells.map(Number),
      numbers(wanted).map((value) => value || 0),
    );
  });
}

async function checkDownload(page, wanted) {
  const file = readFileSync(await downloadBy(page, () => button(page, "Download as .npy").click()));
  assert.deepEqual([...new Float32Array(Uint8Array.from(file.subarray(-12)).buffer)], wanted.values);
}

/** The plot has a step's `w` once a node has taken it. */
function checkPlot(page, plot, { step, root, node }) {
  return eventually(async () => {
    const [, value, at] = /^(\S+) at step (\d+)/.exec(await page.locator(".plot output").innerText()) ?? [];
    const isTaken = root !== "train" || node !== "H";
    if (isTaken || step) assert.ok(Number(at) === step || (!isTaken && Number(at) === step - 1), `step ${at}`);
    if (at) assertShown(value, mean(plot[at]));
  });
}

async function walk(rig, seed) {
  const { program, watch, moves } = JSON.parse(python(WALK, rig.folder, String(seed), String(MOVES)));
  rig.run(program, "--watch", watch);
  const page = await rig.open(`#token=${rig.env.GRAPHSTEP_TOKEN}&view=table&color=absmax`);
  await shows(page.locator(".state"), /^Ready$/);
  rig.cli("history", "train:w");
  await page.locator(".plot").waitFor();
  let point;
  for (const [i, { breakpoint, command, stop, operands, plot }] of moves.entries()) {
    if (breakpoint) {
      if (point) rig.cli("break", "rm", String(point.id));
      [point] = rig.cli("break", "add", breakpoint[0], "--if", `iteration == ${breakpoint[1]}`);
    }
    // The header could not show when a move that ends where it began is over.
    if (placeOf(stop) === placeOf(moves[i - 1]?.stop ?? stop)) rig.cli(...command);
    else await make(rig, page, command);
    await checkHeader(page, stop);
    await eventually(async () =>
      assert.equal(await page.getByRole("slider").getAttribute("aria-valuenow"), `${stop.step}`),
    );
    await eventually(async () => {
      await page.locator(".position").click();
      assert.match(await page.getByLabel("Details").innerText(), new RegExp(`^\\w+\\s+${stop.node}\\s`));
    });
    const own = stop.tensors[stop.root];
    await checkDetails(page, own, operands);
    await checkGraph(page, stop.tensors);
    await checkPlot(page, plot, stop);
    const name = operands[i % operands.length];
    if (name) await checkTensor(page, name, own[name]);
    if (i % 4 === 0 && Array.isArray(own[name]?.values)) await checkDownload(page, own[name]);
  }
}

const seeds = [...Array(Number(process.env.WALKS ?? 1)).keys()];
suite("a random walk", Object.fromEntries(seeds.map((seed) => [`with the seed ${seed}`, (rig) => walk(rig, seed)])));
