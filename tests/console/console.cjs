const assert = require("node:assert/strict");
const { readFileSync } = require("node:fs");
const { MARKUP, visit } = require("./browser.cjs");

const [url, readToken, deployToken, component, elsewhere, tokenless] = process.argv.slice(2);

visit(url, async ({ page, browser, region, shows, press, told, inspect }) => {
  const signIn = async (token) => {
    await page.getByLabel("Token").fill(token);
    await page.keyboard.press("Enter");
  };
  const rows = (name) => region(name).locator("tbody tr");

  await signIn("not-a-token-of-this-job");
  await page.getByText("does not know that token").waitFor();
  await inspect("sign-in");
  await signIn(readToken);

  await shows("Health", "1 task paused");
  await shows("Health", "totals failed");
  await shows("Topology", "paused");
  await shows("Lag", "offsets");
  await shows("Event time", /task payments\/\d, which is paused|-in partition \d, which has no later record/);
  await inspect("overview");

  await press("link", "Hosts and tasks");
  await shows("Standbys", "standby");
  assert.deepEqual(await Promise.all(["Hosts", "Tasks", "Standbys"].map((name) => rows(name).count())), [2, 4, 4]);
  await inspect("hosts");

  await press("link", "State");
  await shows("Results", MARKUP);
  assert.equal(await rows("Results").count(), 50);
  await press("button", "Next");
  await shows("Results", "9007199254740993");
  await page.getByRole("combobox", { name: "Show" }).selectOption("cells");
  await shows("Cells", "Nothing that has been committed matches.");
  await press("link", "minutes");
  await shows("Results", "Window start");
  await press("button", MARKUP);
  await region("Windows").locator(".bar").nth(11).waitFor();
  assert.match(await region("Windows").locator(".bar").nth(3).textContent(), /: 19$/);
  await inspect("state");
  // What is being typed outlasts the next refresh.
  await page.getByRole("textbox", { name: "Key" }).fill("user-07");
  await page.waitForResponse(/rows/);
  await page.keyboard.press("Enter");
  await shows("Windows", "user-07");

  const isOff = (name) => page.getByRole("button", { name, exact: true, disabled: true }).waitFor();
  await press("link", "Problems 1");
  await Promise.all(["Skip", "Dead-letter"].map(isOff));
  await press("link", "Versions");
  await isOff("Deploy");
  await page.getByText("This token may only read").waitFor();
  await press("button", "Use another token");
  await signIn(deployToken);
  await press("button", "Deploy");
  await told("No shadow was started");
  await page.getByLabel("Component").setInputFiles(component);
  await press("button", "Deploy");
  await told("The shadow runs");
  assert.equal(await page.getByLabel("Component").inputValue(), "");

  await press("link", "Problems 1");
  await shows("Paused tasks", "totals (version 1) failed");
  await inspect("paused");
  const download = page.waitForEvent("download");
  await press("button", "Save as a test");
  assert.equal(JSON.parse(readFileSync(await (await download).path())).logic, "total");
  await told("wasmill test");
  await press("button", "Skip");
  assert.match(await page.locator("dialog").innerText(), /Key: +<img[^]*Value: .*"amount":"<img/);
  await inspect("skip");
  await press("button", "Skip");
  await told("is past the record");
  await shows("Paused tasks", "No task is paused");
  await shows("Dead letters", `"amount":"${MARKUP}"`);
  await shows("Passed over", "totals");
  await inspect("problems");

  await press("link", "Versions");
  await shows("Shadow", "3 of 3");
  await shows("Shadow", MARKUP);
  await shows("Shadow", '"largest":1');
  await inspect("versions");
  await press("button", "Promote");
  await press("button", "Promote");
  await told("has taken version 2 (total-v2)");
  await shows("History", "promote");
  await press("button", "Roll back");
  await press("button", "Roll back");
  await shows("History", "rollback to 1");

  const stranger = await browser.newPage();
  await stranger.goto(elsewhere);
  const answers = [];
  stranger.on("response", (response) => answers.push(response.status()));
  const outcomes = await stranger.evaluate(async (host) => {
    const body = JSON.stringify({ config: { field: "/other" } });
    const tries = [
      fetch(`${host}/v1/steps/s/rows`),
      fetch(`${host}/v1/steps/s/deploy`, { method: "POST", body, headers: { "content-type": "application/json" } }),
      fetch(`${host}/v1/steps/s/rollback`, { method: "POST", mode: "no-cors" }),
    ];
    return (await Promise.allSettled(tries)).map((it) => it.status);
  }, tokenless);
  assert.deepEqual(outcomes, ["rejected", "rejected", "rejected"]);
  assert(!answers.includes(200));
});
