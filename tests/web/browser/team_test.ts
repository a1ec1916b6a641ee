// Two users on one server.
import assert from "node:assert/strict";
import { TOKEN, addWatch, button, eventually, find, model, shows } from "./harness";
import { suite } from "./suite";

const name = (page) => page.locator(".target");
const watchpoints = (page) => page.getByLabel("Watchpoints", { exact: true });

async function stopAtFault(user, ...flags) {
  const page = await user.attach(model("faulty.json"), "--name", "hers", ...flags);
  await addWatch(page, "nonfinite");
  await button(page, "Continue").click();
  await eventually(() => assert.match(page.url(), /target=.*hit=/));
  return page;
}

suite("a shared server", {
  async "shows each user their own job, and an address keeps to its job and hit"(rig) {
    const [ann, bob] = [rig.user("ann"), rig.user("bob")];
    const page = await stopAtFault(ann);
    assert.doesNotMatch(page.url(), /token/);
    await page.reload();
    const copied = `${new URL(page.url()).hash}&token=${ann.env.GRAPHSTEP_TOKEN}`;
    const his = await bob.open();
    await shows(his.locator(".welcome"), /^Waiting for a target .* Other users have hers Hit for \d+ s ann on /);
    bob.run(model("counter.json"), "--name", "his");
    await shows(name(his), /^his$/);
    ann.cli("kill");
    ann.run(model("counter.json"), "--name", "next");
    await shows(page.getByLabel("New target"), /^Your target next has attached/);

    for (const each of [page, await rig.open(copied)]) {
      await shows(name(each), /^hers$/);
      await each.locator(".cause[aria-current=true]").waitFor();
    }
    await button(his, "Target").click();
    await shows(his.locator(".popup"), /^his Ready for \d+ s bob on .*, started .* next Ready .* hers Killed ann on /);
    await his.getByRole("button", { name: /^next/ }).click();
    await shows(his.locator("header"), /ann's · View only/);
    assert.ok(await button(his, "Continue").isDisabled());

    page.on("dialog", (question) => question.accept());
    await button(page, "Delete").click();
    await button(page, "Delete the target…").click();
    await shows(name(page), /^next$/);
    await shows((await rig.open(copied)).locator("h1"), /^This target is not on the server$/);
  },

  async "lists the watches of the shown job, with its own hits"(rig) {
    const [ann, bob] = [rig.user("ann"), rig.user("bob")];
    bob.cli("watch", "add", "max > 1e30");
    const page = await stopAtFault(ann, "--watch", "min < -1e30");
    await shows(watchpoints(page), /min < -1e30 \d+ tensors the job's own nonfinite \d+ tensors 1 hit$/);
    assert.doesNotMatch(await watchpoints(page).innerText(), /max > 1e30/);
    await page.getByLabel("Enable min < -1e30").click();
    await shows(page.getByLabel("Unchecked"), /own watch .* ann turned it off/);
    await page.getByLabel("Add to this job only").click();
    await addWatch(page, "zeros > 99%");
    await shows(watchpoints(page), /zeros > 99% \d+ tensors only this job/);

    ann.run(model("counter.json"), "--name", "next");
    await button(page, "Show it").click();
    await shows(watchpoints(page), /only nonfinite \d+ tensors$/);
  },

  async "only hides the plot of a job that has ended"(rig) {
    const ann = rig.user("ann");
    const page = await ann.attach(model("counter.json"));
    await find(page, "least");
    await button(page, "Pin: plot over steps").click();
    const plot = page.getByLabel("History of least");
    await plot.waitFor();
    ann.cli("step", "--steps", "40");
    ann.cli("kill");
    await shows(page.locator(".state"), /^Killed$/);
    await button(page, "Hide the plot").click();
    await eventually(() => assert.match(page.url(), /hide=1/));
    await page.reload();
    await button(page, "Show").click();
    await shows(plot.locator("output"), /^40 at step 39$/);
  },

  async "makes a view-only link, which ends when it is withdrawn"(rig) {
    const ann = rig.user("ann");
    const page = await stopAtFault(ann);
    await button(page, "Share a link").click();
    await shows(page.getByLabel("Link without a token"), /\/#target=.*hit=/);
    await button(page, "Make a view-only link").click();
    const link = await page.getByLabel("View-only link").innerText();
    assert.ok(!link.includes(ann.env.GRAPHSTEP_TOKEN));
    const guest = await rig.open(new URL(link).hash);
    await guest.locator(".cause[aria-current=true]").waitFor();
    assert.ok(await button(guest, "Continue").isDisabled());
    const [, id] = /withdraw (\w+)/.exec(await page.getByLabel("Share", { exact: true }).innerText());
    ann.cli("token", "withdraw", id);
    await shows(guest.locator(".welcome"), /refused this token It says: the token has been withdrawn/);
  },

  async "says what a target's token is for, and takes a pasted address"(rig) {
    const [{ token }] = rig.cli("token", "target");
    const page = await rig.open(`#token=${token}`);
    await shows(page.locator(".welcome"), /this token is for targets/);
    await page.getByLabel("Token").fill(`Browser:  http://${rig.web}/#token=${TOKEN} `);
    await page.keyboard.press("Enter");
    await shows(page.locator("h1"), /Waiting for a target/);
  },
});
