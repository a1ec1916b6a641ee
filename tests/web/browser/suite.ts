import { test } from "node:test";
import { launchBrowser, withRig } from "./harness";

/** Runs the cases in one browser, each against a server of its own. ONLY picks some by a part of their names. */
export function suite(title, cases) {
  test(title, async (context) => {
    const browser = await launchBrowser();
    try {
      for (const [name, run] of Object.entries(cases)) {
        if (name.includes(process.env.ONLY ?? "")) await context.test(name, () => withRig(browser, run));
      }
    } finally {
      await browser.close();
    }
  });
}
