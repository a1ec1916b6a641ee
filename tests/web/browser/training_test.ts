// Targets that keep summaries and cannot replay, as PyTorch jobs do.
import assert from "node:assert/strict";
import { partOf } from "../unit/graphs";
import { TOKEN, button, clickShape, eventually, find, shape, shapes, shows } from "./harness";
import { Scripted } from "./scripted";
import { suite } from "./suite";

const FORWARD = ["net/fc/addmm = addmm x w", "net/fc/relu = relu net/fc/addmm", "net/log = log net/fc/relu"];
const WHOLE = [...FORWARD, "loss = Loss net/log"];

const at = (node, more = {}) => ({ step: 7n, run: 7n, root: "model", node, op: "log", phase: "forward", ...more });
const summary = (min, more = {}) => ({ count: 8n, min, max: 4, mean: 2, std: 1, ...more });

function fault({ origin = "net/log", operand = "net/fc/relu", judged = "loss", where = {}, ...cause } = {}) {
  const link = (role, tensor, of) => ({ role, position: at(tensor, where), element: { tensor, summary: of } });
  const points = [1, 0.5, 0].map((min, i) => ({ step: BigInt(5 + i), run: BigInt(5 + i), summary: summary(min) }));
  const lost = summary(NaN, { count: 1n, nan: 1n });
  return {
    watch: "fault",
    position: at(origin, where),
    tensor: judged,
    summary: lost,
    cause: {
      path: [
        link("carried", judged, lost),
        link("origin", origin, summary(-2, { neginf: 3n })),
        link("zero", operand, summary(0)),
      ],
      origin: 1,
      reason: "log gives 3 -Inf of 8.",
      runUp: [{ tensor: operand, points }],
      ...cause,
    },
  };
}

function attach(rig, lines, hello = {}) {
  const target = new Scripted(rig, hello);
  target.graph(partOf(lines));
  return target;
}

const why = (page) => page.getByLabel("Why", { exact: true });
const tensor = (page) => page.getByLabel("Tensor", { exact: true });

suite("a training job", {
  async "shows an unsure cause as unsure, and gives no advice"(rig) {
    attach(rig, WHOLE).stopAtHit(fault({ unsure: true, remedy: "Add an epsilon." }));
    const page = await rig.open();
    await shows(why(page).locator(".reason"), /^unsure log gives/);
    await shows(page.getByLabel("Hits", { exact: true }), /unsure/);
    assert.equal(await why(page).locator(".remedy").count(), 0);
  },

  async "shows a fault at its origin, with its run-up, and the summaries of what is freed"(rig) {
    const job = attach(rig, WHOLE);
    job.answers.survey = () => ({ step: 7n, values: [2], dtypes: ["float32"], ranks: [0], summaries: [summary(-9)] });
    job.answers.why = ({ tensor: { name, at: moment } }) =>
      !moment && { reason: `${name} has no gradient.`, remedy: "Set requires_grad." };
    job.stopAtHit({ ...fault(), count: 40n });
    job.progress({ droppedHits: 2n });
    const page = await rig.open();
    await shows(page.locator(".position"), /^step 7 model forward after net\/log$/);
    await shows(page.locator(".hits"), /39 coalesced, 2 dropped net\/log .* forward · fault reached loss 1 NaN$/);
    await shows(tensor(page), /^net\/log .* at step 7: 3 -Inf min -2 .* it has been freed$/);
    await shows(page.getByLabel("Run-up of net/fc/relu"), /step 5: 1 … 4 step 7: 0 … 4$/);
    await eventually(async () => assert.ok((await shape(page, "net/log")).selected));
    assert.equal(await page.locator(".when").count(), 0);

    await find(page, "addmm");
    await shows(tensor(page), /at step 7: min -9 /);
    await page.getByLabel("Inputs and outputs").getByTitle("w", { exact: true }).click();
    await shows(tensor(page), /^w /);
    await button(page, "Why?").click();
    await shows(why(page), /w has no gradient\. Try Set requires_grad\.$/);
  },

  async "shows a fall from 1e-31 to 0 in the run-up"(rig) {
    const points = [1, 1e-10, 1e-31, 0].map((min, i) => ({ step: BigInt(i), summary: summary(min, { max: min }) }));
    attach(rig, WHOLE).stopAtHit(fault({ runUp: [{ tensor: "net/fc/relu", points }] }));
    const chart = (await rig.open()).getByLabel("Run-up of net/fc/relu");
    await shows(chart, /log scale/);
    const tops = await chart.locator("path:not(.zero)").evaluateAll((bars) => bars.map((bar) => bar.getBBox().y));
    assert.equal(tops.length, 4);
    for (const i of [1, 2, 3]) assert.ok(tops[i] > tops[i - 1] + 3, tops.join());
  },

  async "keeps its place while the graph grows, and stops at a node that is new"(rig) {
    const job = attach(rig, [...FORWARD, "loss = Loss net/log"]);
    const page = await rig.open();
    await clickShape(page, "net");
    await shape(page, "net/log");
    await button(page, "Zoom out").click();
    const before = await eventually(async () => {
      const { box } = await shape(page, "net/log");
      await page.waitForTimeout(100);
      assert.deepEqual((await shape(page, "net/log")).box, box);
      return box;
    });
    const earlier = ["net/norm = norm x", "net/fc/addmm = addmm net/norm w", ...WHOLE.slice(1)];
    job.graph(partOf(earlier));
    await shape(page, "net/norm");
    await eventually(async () => assert.deepEqual((await shape(page, "net/log")).box, before));

    job.graph(partOf([...earlier, "backward/log/div = div loss net/log", "backward/mm = mm backward/log/div"]));
    job.stop("step", at("backward/mm", { phase: "backward" }));
    await shows(page.getByLabel("Details"), /^mm backward\/mm/);
  },

  async "follows the rank that stopped the job, and compares it with the others"(rig) {
    const rank = (value) => ({ member: { case: "rank", value } });
    const [first, second] = [0, 1].map((i) =>
      attach(rig, WHOLE, { id: `id${i}`, member: { job: "job", rank: i, ranks: 2 } }),
    );
    first.progress({ position: at("", rank(0)), collectives: 9n });
    second.progress({ position: at("", rank(1)), collectives: 8n });
    const page = await rig.open();
    await shows(page.getByLabel("Ranks"), /^rank 0 Running .* rank 1 Running/);
    await shows(page.locator(".position"), /^rank 0 /);
    second.stopAtHit(fault({ where: rank(1) }));
    await shows(page.getByLabel("Ranks"), /^rank 0 Waiting in a collective rank 1 Hit step 7 forward$/);
    await shows(why(page), /net\/log rank 1 › step 7/);

    await page.getByRole("button", { name: /^rank 0/ }).click();
    await shows(page.locator(".where"), /^Waiting rank 0 /);
    await shows(page.getByLabel("Details"), /^log net\/log/);
    await button(page, "Pin: plot over steps").click();
    await eventually(() => assert.equal(rig.cli("history", "--target", "train/1").length, 1));
    first.stopAtHit(fault({ where: rank(0), origin: "net/fc/addmm", operand: "x", fromOtherRank: true }));
    await button(page, "Show its cause there").click();
    await shows(page.locator(".position"), /^rank 1 /);
    await shows(why(page), /net\/log rank 1 › step 7/);
    await shows(page.locator(".hits"), /^Hits net\/log .* rank 1 .* reached rank 0$/);
    assert.equal(await page.locator(".cause").count(), 1);
  },

  async "goes on from a rank that is waiting"(rig) {
    const [first, second] = [0, 1].map((i) =>
      attach(rig, WHOLE, { id: `id${i}`, member: { job: "job", rank: i, ranks: 2 } }),
    );
    first.progress({ position: at(""), collectives: 9n });
    second.stopAtHit(fault());
    const page = await rig.open(`#token=${TOKEN}&rank=0`);
    await shows(page.locator(".state"), /^Waiting$/);
    await button(page, "Continue").click();
    await eventually(() => assert.ok(second.commands.includes("resume")));
  },

  async "shows as text whatever a target calls things"(rig) {
    const hostile = (what) => `<img/src=x/onerror=document.title=1>"'&amp;\x1b[2J\u202e$&${what}`;
    const [origin, operand, judged] = ["origin", "operand", "judged"].map(hostile);
    const lines = [`${operand} = ${hostile("op")} x`, `${origin} = log ${operand}`, `${judged} = Loss ${origin}`];
    const job = attach(rig, lines, { name: hostile("name"), notes: [hostile("note")] });
    const source = [{ file: hostile("file"), line: 1, function: hostile("function"), text: hostile("line") }];
    const words = { reason: hostile("reason"), background: hostile("background"), remedy: hostile("remedy") };
    job.stopAtHit(fault({ origin, operand, judged, where: { source, phase: hostile("phase") }, ...words }));
    job.event("end", { error: hostile("error") });
    const page = await rig.open();
    await eventually(async () => {
      const text = await page.locator("body").textContent();
      for (const what of "origin operand judged name note function line phase reason background remedy error".split(
        " ",
      ))
        assert.ok(text.includes(hostile(what)), what);
    });
    await eventually(async () => assert.equal((await shapes(page)).find(({ selected }) => selected).title, origin));
    await eventually(() => assert.match(page.url(), /hit=/));
    await shows((await rig.open(`${new URL(page.url()).hash}&token=${TOKEN}`)).getByLabel("Details"), /^log <img/);
    assert.equal(await page.locator("img:not([src='icon.svg'])").count(), 0);
    assert.equal(await page.title(), "graphstep");
  },
});
