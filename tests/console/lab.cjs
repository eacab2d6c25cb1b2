const assert = require("node:assert/strict");
const { MARKUP, visit } = require("./browser.cjs");

visit(`${process.argv[2]}/#lab`, async ({ page, region, shows, press, inspect }) => {
  const pay = async (user, amount) => {
    await page.getByLabel("User").fill(user);
    await page.getByLabel("Amount").fill(String(amount));
    await press("button", "Pay");
  };
  const stored = (user) => region("Store").getByRole("row").filter({ hasText: user }).getByRole("cell").allInnerTexts();

  await pay("ada", 30);
  await pay(MARKUP, 7);
  await shows("Verdict", "2 payments sent, 2 results written, 2 totals");
  assert.deepEqual(await stored(MARKUP), [MARKUP, "7", "7"]);
  await shows("Changelog", "2 records");
  await shows("Changelog", MARKUP);

  await press("button", "Send 5,000");
  await press("button", "Crash");
  await shows("Verdict", "The node is down");
  await press("link", "Overview");
  await shows("Health", "No answer");
  await press("link", "Recovery lab");
  await pay("ada", 12);
  await press("button", "Start");
  await shows("Verdict", "5,003 payments sent, 5,003 results written, 5,002 totals");
  await shows("What has happened", "on its old disk");

  await press("button", "Crash");
  await press("button", "Wipe disk");
  await shows("Store", "wiped");
  assert.deepEqual(await stored("ada"), ["ada", "42", "–"]);
  await inspect("lab-down");
  await press("button", "Start");
  await shows("Verdict", "Restoring from the changelog");
  await shows("What has happened", /It replayed 50\d\d changelog record\(s\), and runs with 5002 total/);
  await shows("Verdict", "Every total is exact");
  assert.deepEqual(await stored("ada"), ["ada", "42", "42"]);

  await press("button", "Swap to total-v2");
  await shows("Store", '{"total":42,"largest":null}');
  await pay("ada", 8);
  await shows("Store", '{"total":50,"largest":8}');
  await shows("Verdict", "5,004 payments sent, 5,004 results written");
  await inspect("lab");
  await press("button", "Swap to total");
  await shows("What has happened", "The plugin is now total, with no restart. All 5002");
  assert.deepEqual(await stored("ada"), ["ada", "50", "50"]);

  // A double click acts once, and payments in quick succession all count.
  const click = (name, times) => page.getByRole("button", { name, exact: true, disabled: false }).evaluate((it, times) => {
    while (times--) it.click();
  }, times);
  await click("Crash", 2);
  await shows("Verdict", "The node is down");
  assert.equal(await page.getByRole("status").innerText(), "");
  await click("Pay", 20);
  await click("Start", 2);
  await shows("Verdict", "5,024 payments sent, 5,024 results written");

  await press("link", "State");
  await shows("Results", "Page 1");
  const firstKey = async (number) => {
    await region("Results").getByText(`Page ${number}`, { exact: true }).waitFor();
    return region("Results").getByRole("cell").first().innerText();
  };
  const firstKeys = [await firstKey(1)];
  for (const number of [2, 3, 4]) {
    await click("Next", 1);
    firstKeys.push(await firstKey(number));
  }
  await click("First", 1);
  await firstKey(1);
  await click("Next", 3);
  assert.equal(await firstKey(4), firstKeys[3]);
  await click("Previous", 2);
  assert.equal(await firstKey(2), firstKeys[1]);
  assert.equal(new Set(firstKeys).size, 4);
  await press("link", "Recovery lab");

  await press("button", "Start traffic");
  await press("link", "Overview");
  await shows("Health", "Healthy");
  await region("Topology").locator(".edge.flowing").first().waitFor({ state: "attached" });
  await shows("Topology", /^(0\.0*)?[1-9][\d.]*\/s$/);
  await press("button", "Dark theme");
  await page.reload();
  await page.locator("html[data-theme=dark]").waitFor();

  await page.request.post(`${process.argv[2]}/v1/steps/totals/deploy`, { data: { config: { field: "/absent" }, probation_ms: 0 }, failOnStatusCode: true });
  await press("link", "Recovery lab");
  await shows("Verdict", "A task is paused");
});
