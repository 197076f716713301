import assert from "node:assert/strict";
import { addEndpoint, button, confirm, emit, follow, receiver, run, sees, signIn, site, sql } from "./harness.mjs";
import { waitForDeliveries, waitForSql } from "./harness.mjs";

/** @type {(page: import("playwright-core").Page, text: string) => Promise<void>} */
async function search(page, text) {
  await page.getByRole("searchbox").fill(text);
  await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
}

await run({
  async "holding shows in health and the backlog, and retract counts first"(page) {
    await addEndpoint("acme", "held");
    await signIn(page, null);
    await button(page, "Hold all").click();
    await confirm(page, "Hold all");
    await sees(page, "The database is held", "What to do: Run SELECT webhooks.release_all()");
    await emit("acme", "{}", "subject => 'wrong'");
    await emit("acme");
    await page.getByRole("link", { name: "Refresh" }).click();
    await sees(page.locator(".figures"), /^2$/);

    await follow(page, "Retract");
    await button(page, "Count events").click();
    await page.locator("#event-error").waitFor();
    await page.getByLabel("Subject").fill("wrong");
    await button(page, "Count events").click();
    await sees(page, "Retract 1 event?", "in all accounts");
    await emit("acme", "{}", "subject => 'wrong'");
    await waitForDeliveries("acme", "state = 'pending'", 3);
    await confirm(page, "Retract");
    await sees(page, "Retracted 1 event");

    await follow(page, "Overview");
    await button(page, "Release all").click();
    await waitForSql("SELECT sum(successes) FROM webhooks.activity(all_accounts => true)", "2");
    await page.reload();
    await sees(page.locator("#chart .figures"), /^2$/);
  },

  async "accounts and failing endpoints can be searched, and lead to the account's page"(page) {
    await sql("SELECT count(webhooks.generate_secret('bulk' || n)) FROM generate_series(10, 69) n");
    await addEndpoint("../a b", "refuses", "profile => 'touchy'");
    await emit("../a b");
    await waitForSql("SELECT count(*) FROM webhooks.notifications", "1");
    await signIn(page, null);
    await follow(page, "Accounts");
    await search(page, "bulk");
    assert.equal(await page.locator("tbody tr").count(), 50);
    await follow(page, "Next");
    assert.equal(await page.locator("tbody tr").count(), 10);
    await follow(page, "bulk69");
    await sees(page, "Webhook settings", "Ready");

    await page.goto(`${site}/operator/watches`);
    await sees(page, "subscribers", "Working");
    await follow(page, "Notices");
    await sees(page, "The endpoint was paused");
    await follow(page, "Failing");
    await search(page, "nowhere");
    await sees(page, "No failing endpoints");
    await search(page, "REFUSES");
    await follow(page, `${receiver}/refuses`);
    await button(page, "Hold").click();
    await sees(page, /^Held$/);
    assert.equal(await sql("SELECT account FROM webhooks.endpoints WHERE held"), "../a b");
  },

  async "a token is shown once with its link, and can be revoked"(page) {
    await signIn(page, null);
    await follow(page, "Tokens");
    await button(page, "Create token").click();
    await page.locator("#account-error").waitFor();
    await page.getByLabel("Account", { exact: true }).fill("guest");
    await button(page, "Create token").click();
    await sees(page, "Your new token");
    const [value, link] = await page.locator(".secret code").allInnerTexts();
    assert.equal(link, `${site}/login#${value}`);
    const use = async () => (await fetch(`${site}/v1/token`, { headers: { Authorization: `Bearer ${value}` } })).status;
    assert.equal(await use(), 200);
    await page.reload();
    await search(page, "guest");
    await button(page, "Revoke").click();
    await confirm(page, "Revoke token");
    await sees(page, "No tokens found");
    assert.equal(await use(), 401);
  },

  async "a customer gets none of these pages, and a read token no buttons"(page) {
    const paths = ["", "/accounts", "/failing", "/notices", "/watches", "/tokens", "/retract"];
    await signIn(page, "acme");
    for (const path of paths) assert.equal((await page.request.get(`${site}/operator${path}`)).status(), 403, path);
    await signIn(page, null, "read");
    for (const path of paths) {
      const response = await page.request.get(`${site}/operator${path}`);
      assert.equal(response.status(), 200, path);
      assert.doesNotMatch((await response.text()).split("<main")[1], /method="post"/, path);
    }
  },
});
