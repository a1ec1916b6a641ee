// The page as others reach it: with the onlookers' token, and through a proxy.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { request } from "node:http";
import { createServer } from "node:https";
import { connect } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { TOKEN, addWatch, button, find, model, shape, shows } from "./harness";
import { suite } from "./suite";

const PREFIX = "/team/debug";

/** Serves the rig over https, under the prefix and nowhere else. Returns its port. */
async function startProxy(rig) {
  const pem = join(rig.folder, "proxy.pem");
  const make = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost".split(" ");
  execFileSync("openssl", [...make, "-keyout", pem, "-out", pem], { stdio: "pipe" });
  const [host, port] = rig.web.split(":");
  const inside = (url) => (url.startsWith(`${PREFIX}/`) ? url.slice(PREFIX.length) : "/outside");
  const proxy = createServer({ key: readFileSync(pem), cert: readFileSync(pem) }, ({ url, headers }, response) => {
    const pass = (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    request({ host, port, path: inside(url), headers }, pass).end();
  });
  proxy.on("upgrade", ({ url, headers }, socket) => {
    const server = connect(port, host);
    const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}`);
    server.write([`GET ${inside(url)} HTTP/1.1`, ...lines, "", ""].join("\r\n"));
    pipeline(socket, server, socket, () => undefined);
  });
  await once(proxy.listen(0, host), "listening");
  rig.opened.push(proxy);
  return proxy.address().port;
}

suite("a remote page", {
  async "lets an onlooker look and ask why, and change nothing"(rig) {
    const owner = await rig.attach(model("faulty.json"));
    await addWatch(owner, "fault");
    const [{ token }] = rig.cli("token", "onlooker");
    const page = await rig.open(`#token=${token}`);
    await shows(page.getByLabel("Watchpoints"), /fault .* This token is for onlookers/);
    await button(owner, "Continue").click();
    await shows(page.getByLabel("Selected element"), /= -Inf$/);
    for (const name of ["Continue", "Step over", "Step back", "Breakpoint", "Watch", "Set…", "Remove"])
      assert.ok(await button(page, name).isDisabled(), name);
    for (const name of ["Study", "Detach or kill"]) assert.equal(await button(page, name).count(), 0, name);
    assert.equal(await page.getByLabel("New watchpoint").count(), 0);
    await page.keyboard.press("F8");
    await shows(page.locator(".notices"), /^This token is for onlookers/);
    await button(page, "Close Why").click();
    await button(page, "Why?").click();
    await shows(page.getByLabel("Why", { exact: true }), /Log\(0\) gives -inf/);
  },

  async "works over https under a path prefix"(rig) {
    rig.run(model("views.onnx"));
    const origin = `https://127.0.0.1:${await startProxy(rig)}`;
    const page = await rig.open(`#token=${TOKEN}`, { ignoreHTTPSErrors: true }, `${origin}${PREFIX}/`);
    await shape(page, "block");
    await find(page, "repeat");
    await page.waitForURL(`${origin}${PREFIX}/#*node=repeat*`);
  },
});
