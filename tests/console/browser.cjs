// A page in headless Chromium, and what must hold of every page.

const assert = require("node:assert/strict");
const { execSync } = require("node:child_process");
const axe = require("axe-core");
const { chromium } = require("playwright-core");

exports.MARKUP = "<img src=x onerror=window.ran=1>";

exports.visit = async (url, scenario) => {
  const executablePath = execSync("command -v chromium").toString().trim();
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--no-proxy-server"] });
  const page = await browser.newPage({ viewport: { width: 1360, height: 860 } });
  page.setDefaultTimeout(90_000);
  const mishaps = [];
  page.on("pageerror", (error) => mishaps.push(error.stack));
  page.on("console", (message) => /Content Security Policy|Trusted/.test(message.text()) && mishaps.push(message.text()));
  page.on("request", (request) => new URL(request.url()).origin === new URL(url).origin || mishaps.push(`fetched ${request.url()}`));
  const region = (name) => page.getByRole("region", { name, exact: true });
  const tools = {
    page,
    browser,
    region,
    shows: (name, text) => region(name).getByText(text).first().waitFor(),

    /** Reaches a control with the Tab key alone, and presses Enter. */
    async press(role, name) {
      const scope = (await page.locator("dialog").count()) ? page.locator("dialog") : page;
      const control = scope.getByRole(role, { name, exact: true, disabled: false }).first();
      await control.waitFor();
      for (let tabs = 0; !(await control.evaluate((it) => it === document.activeElement)); tabs++) {
        assert(tabs < 150, `the keyboard does not reach ${name}`);
        await page.keyboard.press("Tab");
      }
      await page.keyboard.press("Enter");
    },

    told: (text) => page.getByRole("status").getByText(text).waitFor(),

    /** In both themes: a screenshot, no fault of accessibility, and no markup that has come alive.
     * At a phone's width: a screenshot, nothing that sticks out, and no label too small to read. */
    async inspect(name) {
      await page.evaluate(axe.source);
      for (const colorScheme of ["dark", "light"]) {
        await page.emulateMedia({ colorScheme });
        await page.locator(`html[data-theme=${colorScheme}]`).waitFor();
        await page.screenshot({ path: `screenshots/${name}-${colorScheme}.png`, fullPage: true });
        const { violations } = await page.evaluate(() => window.axe.run({ preload: false, runOnly: ["wcag2a", "wcag2aa"] }));
        assert.deepEqual(violations.map((it) => `${it.id}: ${it.nodes[0].html} ${it.nodes[0].failureSummary}`), [], `${name}, ${colorScheme}`);
      }
      await page.setViewportSize({ width: 390, height: 800 });
      await page.screenshot({ path: `screenshots/${name}-phone.png`, fullPage: true });
      const [width, least] = await page.evaluate(() =>
        [document.documentElement.scrollWidth, Math.min(...[...document.querySelectorAll("svg text")].map((it) => 12 * it.getScreenCTM().a))]);
      assert(width <= 390 && least >= 9, `${name} is ${width} pixels wide on a phone, with labels of ${least}`);
      await page.setViewportSize({ width: 1360, height: 860 });
      assert.deepEqual(await page.evaluate(() => [window.ran, document.querySelector("img[src=x]")]), [undefined, null]);
    },
  };
  try {
    await page.goto(url);
    await scenario(tools);
    assert.deepEqual(mishaps, []);
  } catch (error) {
    console.error(error, mishaps, await page.locator("body").innerText());
    process.exitCode = 1;
  }
  await browser.close();
};
