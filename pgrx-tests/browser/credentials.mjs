import assert from "node:assert/strict";
import { addEndpoint, ask, button, closeDialog, follow, quote, receiver, requests, run, save, sees, signIn, sql } from "./harness.mjs";

/** @typedef {import("playwright-core").Page} Page */

/** Fills in and ticks fields of the endpoint's form, and saves it. @type {(page: Page, fields: Record<string, string | true>) => Promise<void>} */
async function edit(page, fields) {
  await follow(page, "Edit");
  await page.getByText("Authentication").click();
  for (const [label, value] of Object.entries(fields)) {
    const field = page.getByLabel(label, { exact: true });
    await (value === true ? field.check() : field.fill(value));
  }
  await save(page);
}

/** @type {(page: Page, outcome: string) => Promise<void>} */
async function sendTest(page, outcome) {
  await button(page, "Test").click();
  await sees(page.locator("dialog"), outcome);
  await closeDialog(page);
}

await run({
  async "OAuth2 keeps the fields that are left blank, and loses those that are removed"(page) {
    const grant = { token_url: `${receiver}/grant`, client_id: "shop", client_secret: "old", scope: "s", audience: "a" };
    await addEndpoint("oauth", "guarded", `oauth2 => ${quote(JSON.stringify(grant))}`);
    await signIn(page, "oauth");
    for (const [fields, login, parameters] of /** @type {const} */ ([
      [{ "Client secret": "new" }, "shop:new", "audience=a&scope=s"],
      [{ Resource: "r", "Remove the scope": true }, "shop:new", "audience=a&resource=r"],
      [{ "Remove OAuth2": true, "Token URL": grant.token_url, "Client id": "b", "Client secret": "c", Scope: "t" }, "b:c", "scope=t"],
    ])) {
      await edit(page, fields);
      await sendTest(page, "Test success");
      const [{ headers, body }] = (await requests("/grant")).slice(-1);
      assert.deepEqual([headers.authorization, body], [`Basic ${btoa(login)}`, `grant_type=client_credentials&${parameters}`]);
    }
    await edit(page, { "Remove OAuth2": true });
    await sendTest(page, "Test success");
    assert.deepEqual((await requests("/guarded")).slice(-2).map(({ headers }) => headers.authorization), ["Bearer granted", undefined]);

    await follow(page, "Edit");
    await page.getByText("Authentication").click();
    await page.getByLabel("Client secret").fill("alone");
    await button(page, "Save").click();
    assert.doesNotMatch(await page.locator("#oauth2-error").innerText(), /object|\{\}|_|oauth2/);

    await sql(`SELECT webhooks.update_endpoint('guarded', oauth2 => ${quote(JSON.stringify(grant))}, account => 'oauth')`);
    await page.goto(page.url());
    await page.getByLabel("Endpoint URL").fill("https://other.example.com/in");
    await button(page, "Save").click();
    await sees(page, "“OAuth2 client credentials” must be given again or removed");
  },

  async "a header's value is asked for again when the URL is another server's"(page) {
    await addEndpoint("moving", "keyed", `headers => '{"X-Key": "old"}'`);
    await signIn(page, "moving");
    await follow(page, "Edit");
    await page.getByLabel("Endpoint URL").fill("https://other.example.com/in");
    await button(page, "Save").click();
    await sees(page.locator("#headers-error"), "“Custom headers” must be given again or removed", "X-Key", "remove its row");
    await page.getByLabel("Header value").fill("new");
    await save(page);
    assert.equal(await sql("SELECT url, header_names FROM webhooks.endpoints WHERE account = 'moving'"), "https://other.example.com/in|{X-Key}");
  },

  async "a conflict warns of the stored values that this edit would replace"(page) {
    const grant = { token_url: `${receiver}/grant`, client_id: "shop", client_secret: "old" };
    await addEndpoint("unseen", "both", `headers => '{"X-Key": "old"}', oauth2 => ${quote(JSON.stringify(grant))}`);
    await signIn(page, "unseen");
    await follow(page, "Edit");
    await page.getByLabel("Header value").fill("mine");
    await page.getByText("Authentication").click();
    await page.getByLabel("Client secret").fill("mine");
    await sql(`SELECT webhooks.update_endpoint('both', headers => '{"X-Key": "theirs"}', account => 'unseen')`);
    await button(page, "Save").click();
    await sees(page, "“X-Key” may have been given a new value. “OAuth2 client credentials” may have");
    await save(page);
  },

  async "certificates are saved, never shown, kept and removed"(page) {
    const [chain, key, root] = await ask("certificate");
    const stored = () => sql("SELECT credentials FROM webhooks.endpoints WHERE account = 'pem'");
    await addEndpoint("pem", "mutual");
    await signIn(page, "pem");
    await edit(page, { "Client certificate": chain, "Client key": key, "Trusted certificate": root });
    assert.equal(await stored(), "{client_certificate,ca_certificate}");
    await sendTest(page, "Test success");

    await follow(page, "Edit");
    assert.doesNotMatch(await page.content(), /BEGIN/);
    await page.getByText("Authentication").click();
    await page.getByLabel("Client certificate", { exact: true }).fill(chain);
    await button(page, "Save").click();
    await page.locator("#client_key[aria-invalid]:focus").waitFor();
    await follow(page, "Cancel");
    await edit(page, { "Remove the client certificate": true });
    assert.equal(await stored(), "{ca_certificate}");
  },
});
