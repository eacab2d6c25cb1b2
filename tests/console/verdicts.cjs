// The test's own server does what the page cannot: it produces records, and freezes Kafka.

const assert = require("node:assert/strict");
const { visit } = require("./browser.cjs");

const [url, director] = process.argv.slice(2);

visit(url, async ({ page, region, shows, press, told, inspect }) => {
  const cue = (what) => page.request.get(`${director}/${what}`, { failOnStatusCode: true });
  await shows("Health", "Healthy");
  await shows("Savepoints", / ago$/);

  await cue("misses");
  await shows("Health", /In sums, 1 record left out for having no key or no value/);
  await shows("Health", /In sums, 1 record too late for any result/);
  await shows("Health", /In sums, 1 record too late for some of their results/);
  await shows("Health", /In met, \d records? looked up without finding a row/);
  await inspect("misses");
  await press("link", "Problems");
  assert.deepEqual(await region("Missing from the results").getByRole("row").nth(1).getByRole("cell").allInnerTexts(), ["sums", "0", "1", "1", "0", "1", "0"]);

  await page.goto(`${url}/#versions/shaped`);
  assert.equal(await page.getByRole("textbox", { name: "Select" }).inputValue(), "n");
  await page.getByRole("textbox", { name: "Select" }).fill("10 / n AS n");
  await page.getByLabel("Manner").selectOption("probation");
  await press("button", "Deploy");
  await page.locator("dialog").getByText("10 / n AS n").waitFor();
  await press("button", "Deploy");
  await told("has taken version 2 (built-in sql)");
  await shows("Live", "10 / n AS n");
  await cue("unfit");
  await shows("Live", "fell back to the logic of version 1");
  assert.equal(await page.getByRole("textbox", { name: "Select" }).inputValue(), "n");
  await inspect("expression");
  await press("link", "Overview");
  await shows("Health", "since version 2 failed on probation");

  await cue("backlog");
  await shows("Health", /^Step slow: [\d,]+ offsets are left to read/);
  await shows("Topology", "catching up");

  await cue("freeze");
  await shows("Health", "Kafka does not answer");
  // Longer than the group's session, and than a commit may take.
  for (const until = Date.now() + 14_000; Date.now() < until; await page.waitForTimeout(100)) {
    assert.equal(await region("Health").getByRole("heading").innerText(), "Kafka does not answer");
  }
});
