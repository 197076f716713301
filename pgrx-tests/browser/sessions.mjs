import assert from "node:assert/strict";
import { addEndpoint, ask, button, confirm, follow, run, sees, signIn, site, sql, token } from "./harness.mjs";

await run({
  async "a link leaves its token out of the address bar, the history and every URL"(page) {
    /** @type {string[]} */
    const sent = [];
    page.on("request", (request) => sent.push(request.url().split("#")[0], request.headers().referer ?? ""));
    await signIn(page, "link");
    assert.equal(page.url(), `${site}/accounts/link`);
    assert.equal(await page.evaluate(() => document.cookie), "");
    const [cookie] = await page.context().cookies();
    assert.deepEqual([cookie.httpOnly, cookie.sameSite], [true, "Lax"]);
    const headers = (await page.reload())?.headers() ?? {};
    assert.equal(headers["cache-control"], "no-store");
    assert.match(headers["content-security-policy"], /^default-src 'none'; script-src 'self';.*frame-ancestors 'none'$/);
    await page.goBack();
    assert.doesNotMatch([page.url(), ...sent].join(), /whtok_/);
    assert.deepEqual(sent.filter((url) => url && !url.startsWith(site)), []);
  },

  async "a long-lived token can only be pasted"(page) {
    const lasting = await token("paste", "manage", "25 hours");
    await page.goto(`${site}/login#${lasting}`);
    await sees(page, "expires within 24 hours");
    assert.deepEqual([page.url(), await page.context().cookies()], [`${site}/login`, []]);
    for (const [given, answer] of [["whtok_0", "is wrong"], [await token("paste", "emit"), "only send events"], [` ${lasting} `, "Webhook settings"]]) {
      await page.getByLabel("Token").fill(given);
      await button(page, "Sign in").click();
      await sees(page, answer);
    }
    await button(page, "Sign out").click();
    await page.waitForURL("**/login");
    await page.goto(`${site}/accounts/paste`);
    await sees(page, "You are not signed in");
  },

  async "a second tab neither redirects nor undoes the first one's edits"(page) {
    await addEndpoint("one", "shared");
    await addEndpoint("two", "shared");
    await signIn(page, "one");
    await follow(page, "Edit");
    await page.getByLabel("Description").fill("from the first tab");
    const other = await page.context().newPage();
    await signIn(other, "two");
    await button(page, "Save").click();
    await sees(page, "You are signed in to another account");
    assert.equal(await sql("SELECT count(description) FROM webhooks.endpoints"), "0");

    await signIn(other, "one");
    await other.getByRole("switch").click();
    await sees(other, "Inactive");
    await button(page, "Save").click();
    await sees(page, "has been changed since");
    await button(page, "Save").click();
    await sees(page, "The endpoint is saved", "from the first tab");

    await button(page, "Rotate secret").click();
    await button(other, "Rotate secret").click();
    await confirm(other, "Rotate secret");
    await sees(other, "whsec_");
    await confirm(page, "Rotate secret");
    await sees(page, "It was not rotated again");
    await other.close();
  },

  async "a form from another origin does nothing"(page) {
    await signIn(page, "forged");
    // The same site on another port, so the browser does send the cookie.
    const elsewhere = "http://127.0.0.1:2000/";
    const body = `<form method=post action=${site}/accounts/forged/secret><button>Go</button></form>`;
    await page.route(elsewhere, (route) => route.fulfill({ contentType: "text/html", body }));
    await page.goto(elsewhere);
    await button(page, "Go").click();
    await sees(page, "sent from another site");
    await page.unrouteAll();
    assert.equal(await sql("SELECT state FROM webhooks.secrets WHERE account = 'forged'"), "missing");
  },

  async "an outage and an expired session say so, and lose nothing that was typed"(page) {
    await signIn(page, "away");
    await follow(page, "Add endpoint");
    await page.getByLabel("Description").fill("typed");
    await ask("stop");
    await button(page, "Save").click();
    await sees(page, "Temporarily unavailable");
    const other = await page.context().newPage();
    assert.equal((await other.goto(`${site}/accounts/away`))?.status(), 503);
    await ask("start");
    await follow(other, "Try again");
    await sees(other, "Webhook settings");

    await sql("UPDATE webhooks_internal.token SET expires_at = now() WHERE account = 'away'");
    await button(page, "Save").click();
    await sees(page, "Your session has expired", "from your application");
    assert.equal(await page.getByLabel("Description").inputValue(), "typed");
    await other.reload();
    await follow(other, "Sign in");
  },
});
