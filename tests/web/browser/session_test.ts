import assert from "node:assert/strict";
import { DEMO, TOKEN, addWatch, button, eventually, find, model, pixelsOf, shape, shapes, shows } from "./harness";
import { suite } from "./suite";

suite("a session", {
  async "follows the demo from attach to the bad element"(rig) {
    const page = await rig.open();
    await shows(page.locator(".welcome"), new RegExp(`graphstep run .* --server ${rig.grpc}`));
    rig.run(DEMO);
    for (const root of ["generator", "discriminator", "sample"])
      await page.locator(".timeline").getByLabel(root).waitFor();
    await shape(page, "shared parameters");
    await button(page, "Add the recommended set").click();
    await page.locator(".point").first().waitFor();
    await page.keyboard.press("F8");
    await shows(page.locator(".state"), /^Hit$/);

    const [hit] = rig.cli("hits");
    assert.ok(hit.step >= 100);
    await shows(
      page.locator(".position"),
      new RegExp(`^step ${hit.step.toLocaleString("en-US")} .*${hit.root}.* after ${hit.node}$`),
    );
    await shows(
      page.getByLabel("Why", { exact: true }),
      /Log\(0\) gives -inf.* write.py:\d+ .* came from loss\/Sigmoid.* Try /,
    );
    await eventually(async () => assert.equal((await shapes(page)).find(({ current }) => current).title, hit.node));
    await page.locator(".timeline").getByLabel(`at step ${hit.step}`).waitFor();
    const element = page.getByLabel("Selected element");
    await shows(element, /= (NaN|[+-]Inf)$/);
    const index = (await element.innerText()).match(/\[(.*)\]/)[1];
    const [printed] = rig.cli("print", `${hit.root}:${hit.tensor}`, "--slice", index);
    assert.equal(printed.summary.nan + printed.summary.posinf + printed.summary.neginf, 1);
  },

  async "steps with a debugger's keys, into a loop and out"(rig) {
    const page = await rig.attach(model("views.onnx"));
    const position = page.locator(".position");
    await page.keyboard.press("F10");
    await shows(position, /before block\/copy\/Cast$/);
    await find(page, "repeat");
    await button(page, "Run to here").click();
    await shows(position, /before repeat$/);
    await page.keyboard.press("F11");
    await shows(position, /repeat #0 before grown$/);
    await eventually(async () => assert.ok((await shape(page, "grown")).current));
    await page.keyboard.press("Shift+F11");
    await shows(position, /views before <img/);
    await page.keyboard.press("F8");
    await shows(page.locator(".where"), /^Ended after 1 step$/);
  },

  async "runs steps, pauses and kills"(rig) {
    const page = await rig.attach(model("counter.json"));
    await page.getByLabel("Number of steps").fill("25");
    await page.keyboard.press("Enter");
    await shows(page.locator(".position"), /^step 25 /);
    await button(page, "Continue").click();
    await button(page, "Pause").click();
    await shows(page.locator(".state"), /^Paused$/);
    await button(page, "Detach or kill").click();
    await button(page, "Kill the target").click();
    await shows(page.locator(".state"), /^Killed$/);
  },

  async "keeps two browsers in step, and shares a selection by its link"(rig) {
    const first = await rig.attach(model("views.onnx"));
    const second = await rig.open();
    await addWatch(first, "nan op Cast");
    await second.getByLabel("Enable nan op Cast").waitFor();
    await button(second, "Continue").click();
    for (const page of [first, second]) await shows(page.getByLabel("Details"), /^Cast block\/copy\/Cast/);

    await find(first, "block/copy/Identity");
    await shows(first.getByLabel("Selected element"), /NaN/);
    await first.keyboard.press("n");
    await eventually(() => assert.match(first.url(), /tensor=grid&at=1,0,4/));
    const third = await rig.open(new URL(first.url()).hash);
    await third.getByLabel("Token").fill(TOKEN);
    await third.keyboard.press("Enter");
    await shows(third.getByLabel("Selected element"), /^\[1, 0, 4\] = \+Inf$/);
    assert.ok((await shape(third, "block/copy/Identity")).selected);
  },

  async "switches between targets"(rig) {
    const page = await rig.attach(model("views.onnx"));
    rig.run(model("counter.json"), "--name", "second");
    await button(page, "Show it").click();
    await shape(page, "least");
    await button(page, "Target").click();
    await page.getByRole("button", { name: /^views/ }).click();
    await shape(page, "block");
  },

  async "says that it is reconnecting, and does"(rig) {
    const page = await rig.attach(model("views.onnx"));
    await rig.end(rig.server);
    await shows(page.locator(".notices"), /Reconnecting/);
    await rig.serve();
    await shows(page.locator(".notices"), /^(Reconnected\.)?$/);
    await addWatch(page, "inf");
  },

  async "asks for the token when the address has a wrong one"(rig) {
    const page = await rig.open("#token=wrong");
    await shows(page.locator("h1"), /refused/);
    await page.getByLabel("Token").fill(TOKEN);
    await page.keyboard.press("Enter");
    await shows(page.locator("h1"), /Waiting for a target/);
  },

  async "follows the system's theme until told otherwise, canvas included"(rig) {
    rig.run(model("views.onnx"));
    const page = await rig.open(undefined, { colorScheme: "dark" });
    const theme = () => page.locator("html").getAttribute("data-theme");
    assert.equal(await theme(), "dark");
    await button(page, "Switch theme").click();
    await eventually(async () => assert.ok((await pixelsOf(page.locator("#graph"), "--panel")) > 10_000));
    await page.reload();
    assert.equal(await theme(), "light");
  },
});
