import assert from "node:assert/strict";
import { addWatch, button, eventually, model, shows } from "./harness";
import { suite } from "./suite";

suite("watchpoints", {
  async "complete, show errors in place and count matches"(rig) {
    const page = await rig.attach(model("views.onnx"));
    const field = page.getByLabel("New watchpoint");
    await field.fill("absmx > 3");
    await shows(page.locator(".editor mark"), /^absmx$/);
    await shows(page.locator(".editor .error"), /absmax/);
    await field.fill("nonf");
    await field.press("Tab");
    await field.pressSequentially("op Ca");
    await field.press("Tab");
    assert.equal(await field.inputValue(), "nonfinite op Cast ");
    await shows(page.locator(".editor"), /Matches 2 tensors/);
    await field.press("Enter");
    await eventually(() => assert.equal(rig.cli("watch", "list")[0].text, "nonfinite op Cast"));
  },

  async "come from presets, all of which the server accepts"(rig) {
    const page = await rig.attach(model("views.onnx"));
    await button(page, "Presets").click();
    const texts = await page.getByRole("dialog").locator("code").allInnerTexts();
    assert.ok(texts.length >= 17);
    await page.getByRole("dialog").getByRole("button").last().click();
    await eventually(async () => assert.equal(await page.getByLabel("New watchpoint").inputValue(), texts.at(-1)));
    await page.keyboard.press("Enter");
    await page.getByLabel(`Enable ${texts.at(-1)}`).waitFor();
    for (const text of texts.slice(0, -1)) rig.cli("watch", "add", text);
    await eventually(async () => assert.equal(await page.locator(".point").count(), texts.length));
    await button(page, "All watchpoints").click();
    await button(page, "Remove all").click();
    await button(page, "Add the recommended set").waitFor();
  },

  async "can be disabled, edited and rechecked, and show threshold beside value"(rig) {
    const page = await rig.attach(model("counter.json"));
    await addWatch(page, "max > 1 on next");
    await page.getByLabel("Enable max > 1 on next").click();
    await page.locator(".point.off").waitFor();
    rig.cli("step", "--steps", "2");
    rig.cli("step");
    await shows(page.locator(".position"), /^step 2 .* before least$/);
    assert.equal(await page.locator(".cause").count(), 0);

    await button(page, "Edit").click();
    await page.getByLabel("Edit watchpoint").fill("max > 1000 on next");
    await page.keyboard.press("Enter");
    await page.getByLabel("Enable max > 1000 on next").click();
    await page.locator(".point:not(.off)").waitFor();
    await button(page, "Recheck").click();
    await shows(page.locator(".cause").first(), /step 2 .* max 1200 > 1000/);
  },

  async "give one row for one cause"(rig) {
    const page = await rig.attach(model("views.onnx"), "--on-hit", "continue");
    await addWatch(page, "nan");
    await page.keyboard.press("F8");
    await shows(page.locator(".state"), /^Ended$/);
    await shows(page.locator(".cause"), /^stored .* 1 NaN .* spread to 3 more tensors$/);
  },
});
