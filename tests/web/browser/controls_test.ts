// The page's controls in a hurried user's hands, and in a small window.
import assert from "node:assert/strict";
import { addWatch, button, eventually, find, model, shows } from "./harness";
import { suite } from "./suite";

const position = (page) => page.locator(".position");

suite("the controls", {
  async "take the number that has just been typed, and every quick key"(rig) {
    const page = await rig.attach(model("count.json"));
    for (const [number, key, step] of [
      ["12", "Shift+F9", 12],
      ["5", "Control+F9", 7],
      ["99", "Control+F9", 0],
    ]) {
      await page.getByLabel("Number of steps").fill(number);
      await page.keyboard.press(key);
      await shows(position(page), new RegExp(`^step ${step} .* before product$`));
    }
    await page.evaluate(() => {
      const press = (shiftKey) =>
        document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "F10", shiftKey, bubbles: true }));
      for (let i = 0; i < 13; i++) press(i === 2);
    });
    await shows(position(page), /^step 2 .* before next$/);
    assert.equal(rig.cli("where").at(-1).node, "next");
  },

  async "keep the timeline's scale and marks after going back"(rig) {
    const page = await rig.attach(model("count.json"), "--watch", "max == 153 on product kind activation");
    rig.cli("continue");
    const mark = page.getByLabel("1 hit at step 150");
    await mark.waitFor();
    rig.cli("goto", "--step", "3");
    for (const each of [page, await rig.open()]) {
      await shows(position(each), /^step 3 /);
      await each.getByLabel("1 hit at step 150").waitFor();
      assert.equal(await each.getByRole("slider").getAttribute("aria-valuemax"), "199");
    }
  },

  async "add a watch once for a double click"(rig) {
    const page = await rig.attach(model("count.json"));
    await button(page, "Add the recommended set").evaluate((element) => (element.click(), element.click()));
    await find(page, "loss");
    await page
      .getByLabel("Details")
      .getByRole("button", { name: /^Watch$/ })
      .dblclick();
    await addWatch(page, "max > 1e30");
    const texts = rig.cli("watch", "list").map(({ text }) => text);
    assert.ok(texts.length > 2 && texts.some((text) => text.includes("loss")));
    assert.deepEqual(texts, [...new Set(texts)]);
  },

  async "refuse numbers that will not do, and take an error down when the retry succeeds"(rig) {
    const page = await rig.attach(model("count.json"));
    rig.cli("break", "add", "loss");
    await page.getByLabel("Breakpoints").hover();
    await button(page, "Edit").click();
    await page.getByLabel("Skip first").fill("1e30");
    await button(page, "Save").click();
    assert.match(await page.getByLabel("Skip first").evaluate((field) => field.validationMessage), /less than/);
    await page.getByLabel("Skip first").fill("3");
    await page.getByLabel("Only if").fill("nonsense");
    await button(page, "Save").click();
    await shows(page.locator(".notices"), /nonsense/);
    await page.getByLabel("Only if").fill("step > 1");
    await button(page, "Save").click();
    await shows(page.getByLabel("Breakpoints"), /if step > 1 · skips 3/);
    await button(page, "Save").waitFor({ state: "detached" });
    assert.equal(await page.locator(".notices").innerText(), "");
  },

  async "study a model that has yet to run, and refuse a tolerance of 0"(rig) {
    const page = await rig.attach(model("squares.onnx"), "--reference", model("other_squares.onnx"));
    await button(page, "Study").click();
    await button(page, "Diff against the reference").click();
    await shows(page.getByLabel("Diff", { exact: true }), /shifted Add against shifted .* outputs differ by 20%/);
    await button(page, "Study").click();
    await button(page, "Precision in float16").click();
    const report = page.getByLabel("Precision", { exact: true });
    await shows(report, /square Mul 160000 /);
    await report.getByRole("spinbutton").fill("0");
    await page.keyboard.press("Enter");
    await shows(page.locator(".notices"), /must be above 0%/);
    await shows(page.locator(".state"), /^Ready$/);
  },

  async "keep a plot's quantity over a reload"(rig) {
    const page = await rig.attach(model("count.json"));
    rig.cli("history", "w");
    rig.cli("step", "--steps", "5");
    await page.getByLabel("Quantity").selectOption("max");
    await eventually(() => assert.match(page.url(), /plot=/));
    await page.reload();
    await shows(page.locator(".plot output"), /^7 at step 4$/);
  },

  async "scroll the search past its first hundred results"(rig) {
    const page = await rig.attach(model("short_chain.onnx"), "--input", "x=ones");
    await page.getByRole("combobox", { name: "Search" }).fill("relu");
    await shows(page.locator(".search p"), /^The first 100 of 316 results$/);
    await eventually(async () => {
      await page.locator("#found").evaluate((list) => (list.scrollTop = list.scrollHeight));
      assert.equal(await page.locator("#found li").count(), 316);
    });
  },

  async "fit in a narrow window, with the position whole"(rig) {
    const page = await rig.debug(model("pole.onnx"));
    await shows(position(page), /loop #3 after q$/);
    for (const width of [1024, 800]) {
      await page.setViewportSize({ width, height: 700 });
      const parts = await page
        .locator("header :is(button, input, .state, .position > span):visible")
        .evaluateAll((all) =>
          all
            .filter((part) => !part.matches(".position"))
            .map((part) => ({
              ...part.getBoundingClientRect().toJSON(),
              isCut: part.scrollWidth > part.clientWidth + 1,
            })),
        );
      assert.ok(parts.length > 15);
      for (const [i, a] of parts.entries()) {
        assert.ok(a.left >= 0 && a.right <= width && !a.isCut, JSON.stringify(a));
        const apart = (b) => Math.max(a.left - b.right, b.left - a.right, a.top - b.bottom, b.top - a.bottom) > -1;
        assert.ok(parts.slice(0, i).every(apart), JSON.stringify(a));
      }
    }
  },
});
