// A real server on free ports, its targets, and Chromium looking at it.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

export const DEMO = "examples/gan/gan.json";
export const TOKEN = "a-token-for-the-browser-tests";
const PATIENCE_MS = Number(process.env.PATIENCE_MS ?? 30_000);

export const model = (name) => join(process.env.WEB_MODELS, name);

export function launchBrowser() {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** Repeats `check` until it stops throwing. */
export async function eventually(check) {
  for (const deadline = Date.now() + PATIENCE_MS; ; await sleep(20)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

export function shows(locator, pattern) {
  return eventually(async () => assert.match((await locator.innerText()).replace(/\s+/g, " ").trim(), pattern));
}

export class Rig {
  folder = mkdtempSync(join(tmpdir(), "graphstep-web-"));
  env = { ...process.env, GRAPHSTEP_TOKEN: TOKEN, XDG_RUNTIME_DIR: this.folder, XDG_STATE_HOME: this.folder };
  children = [];
  /** Browser contexts, and whatever else is to be closed at the end. */
  opened = [];
  /** Exceptions, violations of the page's policy, and requests to anywhere but the server. */
  faults = [];
  grpc = "127.0.0.1:0";
  web = "127.0.0.1:0";

  constructor(public browser) {}

  start(...args) {
    const child = spawn(process.env.GRAPHSTEP, args, { env: this.env, stdio: ["ignore", "pipe", "pipe"] });
    child.stderr.on("data", (text) => /Sanitizer|runtime error/.test(text) && this.faults.push(String(text)));
    this.children.push(child);
    return child;
  }

  /** A second call serves at the addresses of the first. */
  serve(...flags) {
    return this.listen("serve", ...flags);
  }

  async listen(...command) {
    this.server = this.start(...command, "--listen", this.grpc, "--web", this.web, "--json");
    const [line] = await once(createInterface(this.server.stdout), "line", {
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    ({ grpc: this.grpc, web: this.web } = JSON.parse(line));
    return this;
  }

  run(program, ...flags) {
    const child = this.start("run", program, "--server", this.grpc, ...flags);
    child.stdout.resume();
    return child;
  }

  cli(...args) {
    const text = execFileSync(process.env.GRAPHSTEP, [...args, "--server", this.grpc, "--json"], {
      env: this.env,
      stdio: "pipe",
      encoding: "utf8",
    });
    return text.split("\n").flatMap((line) => (line ? JSON.parse(line) : []));
  }

  /** The same server and browser, for a user with a token of their own. */
  user(name) {
    const [{ token }] = this.cli("token", "user", name);
    return Object.assign(Object.create(this), { env: { ...this.env, GRAPHSTEP_TOKEN: token } });
  }

  async open(fragment = `#token=${this.env.GRAPHSTEP_TOKEN}`, options = {}, base = `http://${this.web}/`) {
    const context = await this.browser.newContext({ viewport: { width: 1280, height: 720 }, ...options });
    this.opened.push(context);
    const page = await context.newPage();
    page.setDefaultTimeout(PATIENCE_MS);
    page.on("pageerror", (error) => this.faults.push(error.stack));
    page.on("console", (message) => /Content Security/.test(message.text()) && this.faults.push(message.text()));
    page.on("request", (request) => request.url().startsWith(base) || this.faults.push(request.url()));
    await page.goto(base + fragment);
    return page;
  }

  /** A page on a target that waits before its first node. */
  async attach(program, ...flags) {
    this.run(program, ...flags);
    const page = await this.open();
    await shows(page.locator(".state"), /^Ready$/);
    await page.locator("#graph li").first().waitFor({ state: "attached" });
    return page;
  }

  /** A page on a program under `graphstep debug`, whose server takes the place of the rig's. */
  async debug(program, ...flags) {
    await this.end(this.server);
    await this.listen("debug", program, "--no-browser", ...flags);
    const page = await this.open();
    await shows(page.locator(".state"), /^(Hit|At the end)$/);
    await page.locator("#graph li").first().waitFor({ state: "attached" });
    return page;
  }

  async end(child) {
    if (child.exitCode !== null || child.signalCode) return;
    child.kill("SIGKILL");
    await once(child, "exit");
  }

  async close() {
    await Promise.allSettled(this.opened.map((each) => each.close()));
    await Promise.all(this.children.map((child) => this.end(child)));
    rmSync(this.folder, { recursive: true });
    assert.deepEqual(this.faults, []);
  }
}

export async function withRig(browser, use) {
  const rig = new Rig(browser);
  try {
    return await use(await rig.serve());
  } finally {
    await rig.close();
  }
}

/** What the graph's canvas says that it shows. */
export function shapes(page) {
  return page.locator("#graph li").evaluateAll((items) =>
    items.map((item) => ({
      label: item.ariaLabel,
      title: item.title,
      text: item.textContent.trim(),
      open: item.ariaExpanded,
      selected: item.ariaSelected === "true",
      current: item.ariaCurrent === "true",
      onPath: !!item.ariaDescription,
      box: item.dataset.box.split(",").map(Number),
    })),
  );
}

export function shape(page, title) {
  return eventually(async () => {
    const found = (await shapes(page)).find((each) => each.title === title);
    assert.ok(found, `${title} is not on screen`);
    return found;
  });
}

export async function clickShape(page, title, { gutter = false, button = "left" } = {}) {
  const [x, y, width] = (await shape(page, title)).box;
  await page.locator("#graph").click({ position: { x: x + (gutter ? 3 : width / 2), y: y + 9 }, button });
}

export async function find(page, query) {
  await page.getByRole("combobox", { name: "Search" }).fill(query);
  await page.keyboard.press("Enter");
}

export async function addWatch(page, text) {
  await page.getByLabel("New watchpoint").fill(text);
  await page.keyboard.press("Enter");
  await page.getByLabel(`Enable ${text}`, { exact: true }).waitFor();
  await page.getByLabel("New watchpoint").blur();
}

export async function downloadBy(page, act) {
  const [download] = await Promise.all([page.waitForEvent("download"), act()]);
  return download.path();
}

export function python(script, ...args) {
  return execFileSync(process.env.PYTHON, ["-c", script, ...args], { encoding: "utf8" }).trim();
}

export const button = (page, name) => page.getByRole("button", { name, exact: true });

/** How many of a canvas's pixels have the colour of a CSS variable. */
export function pixelsOf(canvas, variable) {
  return canvas.evaluate((element, name) => {
    const wanted = parseInt(getComputedStyle(element).getPropertyValue(name).trim().slice(1), 16);
    const { data } = element.getContext("2d").getImageData(0, 0, element.width, element.height);
    let count = 0;
    for (let i = 0; i < data.length; i += 4) count += ((data[i] << 16) | (data[i + 1] << 8) | data[i + 2]) === wanted;
    return count;
  }, variable);
}
