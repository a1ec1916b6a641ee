// The web client's timings, each beside its target, in Chromium against a real server.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import {
  addWatch,
  button,
  eventually,
  find,
  launchBrowser,
  model,
  pixelsOf,
  shapes,
  shows,
  withRig,
} from "./browser/harness";

const ROUNDS = 3;
const STALL_SECONDS = 4;
const median = (values) => [...values].sort((a, b) => a - b)[values.length >> 1];

function report(what, values, unit, limit, atLeast = false) {
  const value = median(values);
  const met = atLeast ? value >= limit : value <= limit;
  const target = `target ${atLeast ? "at least" : "at most"} ${limit}`;
  console.log(`${what.padEnd(56)}${`${value.toFixed(2)} ${unit}`.padEnd(12)}${target}${met ? "" : "  MISSED"}`);
}

/** Starts to look for `selector`. The result gives the time of the frame after it first matched. */
async function whenShown(page, selector) {
  const handle = await page.evaluateHandle((wanted) => {
    const time = new Promise((resolve) => {
      const observer = new MutationObserver(() => {
        if (!document.querySelector(wanted)) return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => resolve(Date.now())));
      });
      observer.observe(document.body, { subtree: true, childList: true, attributes: true });
    });
    return { time };
  }, selector);
  return () => handle.evaluate(({ time }) => time);
}

async function timeUntil(page, selector, act) {
  const shown = await whenShown(page, selector);
  const start = Date.now();
  await act();
  return ((await shown()) - start) / 1000;
}

async function largeGraph(rig) {
  const page = await rig.open();
  await page.locator(".welcome").waitFor();
  const attached = await whenShown(page, ".state");
  const drawn = await whenShown(page, "#graph li[aria-expanded=false]");
  rig.run(model("chain.onnx"), "--input", "x=normal");
  const usable = ((await drawn()) - (await attached())) / 1000;
  const canvas = await page.locator("#graph").boundingBox();
  const [x, y, width] = (await shapes(page)).find(({ open }) => open === "false").box;
  const click = () => page.mouse.click(canvas.x + x + width / 2, canvas.y + y + 9);
  return [usable, await timeUntil(page, "#graph li[aria-expanded=true] ~ li[aria-expanded=true]", click)];
}

async function largeTensor(rig) {
  const page = await rig.attach(model("gibibyte.onnx"));
  await addWatch(page, "nan");
  await page.keyboard.press("F8");
  await shows(page.getByLabel("Selected element"), /NaN/);
  await page.getByLabel("Histogram").waitFor();
  await page.close();

  // A page of its own, which has seen nothing of the tensor.
  const fresh = await rig.open(`#token=${rig.env.GRAPHSTEP_TOKEN}&root=gibibyte`);
  let bytes = 0;
  fresh.on("websocket", (socket) => socket.on("framereceived", ({ payload }) => (bytes += payload.length)));
  await fresh.reload();
  await fresh.locator("#graph li").first().waitFor({ state: "attached" });
  const seconds = await timeUntil(fresh, ".heat canvas[aria-busy=false]", () => find(fresh, "plane"));
  await fresh.getByLabel("Histogram").waitFor();
  if ((await pixelsOf(fresh.getByLabel("Heat map"), "--nan")) === 0) throw new Error("the NaN is not visible");
  return [seconds, bytes / 1e6];
}

const residentMib = (rig) =>
  Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${rig.server.pid}/status`, "utf8"))[1]) / 1024;

/** A run of a tenth of the steps comes first, so that the server's growth is that from the length alone. */
async function longRecord(rig) {
  const record = (steps) =>
    Number(execFileSync(process.env.RECORDER, [rig.grpc, String(steps), "300"], { env: rig.env }));
  const look = async () => {
    const page = await rig.open("");
    await page.goto("about:blank");
    const start = Date.now();
    await page.goto(`http://${rig.web}/#token=${rig.env.GRAPHSTEP_TOKEN}`);
    await page.getByLabel("Layers by steps").waitFor();
    await page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve))));
    return (Date.now() - start) / 1000;
  };
  record(100_000);
  await look();
  const before = residentMib(rig);
  const microseconds = record(1_000_000);
  const seconds = [await look(), await look(), await look()];
  assert.equal(rig.cli("health", "--of", "loss", "--from", "999999").length, 1);
  report("300 parameters: recording a step", [microseconds], "µs", 20);
  report("1,000,000 steps: from the address to the heat map", seconds, "s", 1);
  report("1,000,000 steps: the server's memory against 100,000", [residentMib(rig) / before], "x", 1.25);
  report("1,000,000 steps: state.db", [statSync(join(rig.folder, "graphstep/state.db")).size / 2 ** 20], "MiB", 1024);
}

/** A target hits at every step, so that a tab which reads nothing has a flood to miss. */
async function stalledTab(rig) {
  rig.cli("watch", "add", "max > 0 on next");
  rig.run(model("counter.json"), "--on-hit", "continue", "--no-wait");
  const step = () => rig.cli("targets")[0].step;
  const megabytes = () => residentMib(rig);
  const speed = async () => {
    const [first, start] = [step(), performance.now()];
    await sleep(1000 * STALL_SECONDS);
    return (step() - first) / (performance.now() - start);
  };
  await eventually(() => assert.equal(rig.cli("targets").length, 1));
  await speed();
  const alone = await speed();

  const page = await rig.open();
  await page.locator(".cause").first().waitFor();
  // Stopping the browser's processes, the network's among them, stops the socket being read at all.
  const session = await rig.browser.newBrowserCDPSession();
  const { processInfo } = await session.send("SystemInfo.getProcessInfo");
  const signal = (name) => processInfo.forEach(({ id }) => process.kill(id, name));
  signal("SIGSTOP");
  let figures;
  try {
    await speed();
    const before = megabytes();
    figures = [(await speed()) / alone, megabytes() - before];
  } finally {
    signal("SIGCONT");
  }
  await button(page, "Pause").click();
  await shows(page.locator(".state"), /^Paused$/);
  return figures;
}

async function main() {
  const browser = await launchBrowser();
  const measure = async (scenario) => {
    const rounds = [];
    while (rounds.length < ROUNDS) rounds.push(await withRig(browser, scenario));
    return [0, 1].map((figure) => rounds.map((round) => round[figure]));
  };
  try {
    await withRig(browser, longRecord);
    if (process.env.ONLY === "health") return;
    const [usable, opened] = await measure(largeGraph);
    report("100,000 nodes: from attaching to the drawn graph", usable, "s", 2);
    report("100,000 nodes: opening a group", opened, "s", 0.5);
    const [drawn, sent] = await measure(largeTensor);
    report("1 GiB tensor: from selecting it to its heat map", drawn, "s", 1);
    report("1 GiB tensor: all that the page was sent", sent, "MB", 2);
    const [speed, growth] = await measure(stalledTab);
    report("stalled tab: the target's speed against no tab", speed, "x", 0.95, true);
    report(`stalled tab: the server's growth in ${STALL_SECONDS} s`, growth, "MiB", 1);
  } finally {
    await browser.close();
  }
}

void main();
