import assert from "node:assert/strict";
import axe from "axe-core";
import { MARKUP, addEndpoint, button, emit, follow, quote, receiver, run, sees, signIn, site, sql } from "./harness.mjs";
import { waitForSql } from "./harness.mjs";

const LONG = "w".repeat(300);
const AWKWARD = `${MARKUP} \u202eשלום עולם ${LONG}`;

/** Checks a wide, light screen and a narrow, dark one. @param {import("playwright-core").Page} page */
async function check(page) {
  await page.evaluate(axe.source);
  for (const [width, colorScheme] of /** @type {const} */ ([[1280, "light"], [360, "dark"]])) {
    await page.setViewportSize({ width, height: 800 });
    await page.emulateMedia({ colorScheme });
    /** @type {axe.Result[]} */
    const violations = await page.evaluate("axe.run({ resultTypes: ['violations'] }).then((found) => found.violations)");
    const found = violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html.slice(0, 200)} ${node.failureSummary}`));
    assert.deepEqual(found, [], `${page.url()} in ${colorScheme}\n${found.slice(0, 5).join("\n")}`);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width, page.url());
  }
  assert.equal(await page.locator("#injected").count(), 0, page.url());
}

await run({
  async "markup, long words and right-to-left text stay text on every page, which passes axe-core"(page) {
    const [account, text] = [AWKWARD, quote(AWKWARD)];
    const data = JSON.stringify({ [AWKWARD]: 1, subscriber: { email: AWKWARD.slice(0, 200) } });
    const labels = quote(JSON.stringify({ [MARKUP]: MARKUP }));
    await addEndpoint(account, "down", "profile => 'touchy'");
    await sql(`SELECT webhooks.define_event_type('a.b', ${text}, labels => ${labels}, example => ${quote(data)}),
      webhooks.create_token(${text}, description => ${text}),
      webhooks.create_endpoint(${quote(`${receiver}/markup?q='"><b>${LONG}`)}, id => ${quote(MARKUP)}, account => ${text},
        description => ${text}, filter => ${labels}, headers => '{"X-&''": "value"}')`);
    await emit(account, data, `subject => ${quote(MARKUP)}, labels => ${labels}`);
    await waitForSql("SELECT count(*) FROM webhooks.endpoints WHERE consecutive_failures > 0", "2");
    const delivery = await sql("SELECT id FROM webhooks.deliveries WHERE http_status = 400");

    await page.goto(`${site}/login`);
    await check(page);
    await signIn(page, null);
    const [home, query] = [`/accounts/${encodeURIComponent(account)}`, encodeURIComponent(MARKUP)];
    for (const path of [
      `${home}?endpoint=${query}`,
      `${home}/endpoints/${query}`,
      `${home}/deliveries?subject=${query}`,
      `${home}/deliveries/${delivery}`,
      `${home}/activity`,
      `${home}/catalog`,
      ...["", "/accounts", `/failing?q=${query}`, "/notices", "/watches", "/tokens", "/retract"].map((path) => `/operator${path}`),
    ]) {
      assert.equal((await page.goto(site + path))?.status(), 200, path);
      await check(page);
    }
    assert.equal((await page.goto(`${site}${home}/deliveries/${query}`))?.status(), 404);
    await check(page);

    await page.goto(`${site}${home}/endpoints/${query}`);
    await button(page, "Test").click();
    await sees(page.locator("dialog"), MARKUP);
    await check(page);
    await page.reload();
    await follow(page, "Edit");
    await page.getByText("Authentication").click();
    await page.getByLabel("Trusted certificate").fill(MARKUP);
    await button(page, "Save").click();
    await page.locator("#ca_certificate-error").waitFor();
    assert.equal(await page.getByLabel("Trusted certificate").inputValue(), MARKUP);
    assert.equal(await page.getByLabel("Description").inputValue(), AWKWARD);
    await check(page);
  },

  async "an endpoint can be added with the keyboard alone"(page) {
    await sql("SELECT webhooks.generate_secret('keys')");
    await signIn(page, "keys");
    /** @param {string} selector */
    async function tabTo(selector) {
      for (let presses = 0; !(await page.locator(`${selector}:focus-visible`).count()); presses++) {
        assert.ok(presses < 20, selector);
        await page.keyboard.press("Tab");
      }
    }
    await tabTo("[href$=new-endpoint]");
    await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
    await tabTo("#url");
    await page.keyboard.type(`${receiver}/keys\n`);
    await sees(page, "The endpoint is saved");
    await tabTo("[action$=delete] button");
    await page.keyboard.press("Enter");
    await page.locator("dialog [data-dismiss]:focus").waitFor();
    await page.keyboard.press("Escape");
    await page.locator("[action$=delete] button:focus").waitFor();
  },
});
