import assert from "node:assert/strict";
import { addEndpoint, button, closeDialog, confirm, emit, follow, quote, receiver, requests, run } from "./harness.mjs";
import { sees, signIn, site, sql, waitForDeliveries } from "./harness.mjs";

/** @type {(account: string, columns: string) => Promise<string>} */
const stored = (account, columns) => sql(`SELECT ${columns} FROM webhooks.endpoints e WHERE account = '${account}' ORDER BY id`);

/** @param {import("playwright-core").Page} page */
async function save(page) {
  await button(page, "Save").click();
  await sees(page, "The endpoint is saved");
}

await run({
  async "saving the form changes nothing that was not edited"(page) {
    const shared = `events => '{order.*,webhook.*}', description => E'First line\\r\\nsecond\\n', ordered => true,
      filter => '{"region": "eu", "note": ["two\\nlines", ""], "product": ["marketing"]}', rate_limit => 0.25,
      max_concurrency => 200, headers => '{"X-Key": "k"}'`;
    const oauth2 = quote(JSON.stringify({ token_url: `${receiver}/token`, client_id: "a", client_secret: "b" }));
    await addEndpoint("kept", "batch", `${shared}, batch_size => 10, batch_wait => '2s', oauth2 => ${oauth2}`);
    await addEndpoint("kept", "template", `${shared}, template => '{"n": 1.50}', profile => 'touchy'`);
    const settings = () => stored("kept", "to_jsonb(e) - 'updated_at' - 'url'");
    const before = await settings();
    await signIn(page, "kept");
    for (const id of ["batch", "template"]) {
      await page.goto(`${site}/accounts/kept/endpoints/${id}/edit`);
      await page.getByLabel("Endpoint URL").fill(`${receiver}/moved`);
      await save(page);
    }
    assert.equal(await stored("kept", "url"), `${receiver}/moved\n${receiver}/moved`);
    assert.equal(await settings(), before);

    await page.goto(`${site}/accounts/kept/endpoints/batch`);
    await sees(page, "Batches of up to 10 events", "0.25 requests a second", "In order", "OAuth2");
    await follow(page, "Edit");
    await page.getByLabel("Description").fill("");
    await page.getByLabel("marketing").uncheck();
    await save(page);
    assert.equal(await stored("kept", "description IS NULL, filter ? 'product'"), "t|f\nf|t");
  },

  async "OAuth2 is replaced as a whole, and the form says so and has all of it"(page) {
    const grant = { token_url: `${receiver}/grant`, client_id: "shop", client_secret: "old", scope: "s", audience: "a" };
    await addEndpoint("oauth", "guarded", `oauth2 => ${quote(JSON.stringify(grant))}`);
    await signIn(page, "oauth");
    await follow(page, "Edit");
    await page.getByText("Authentication").click();
    assert.equal(await page.getByPlaceholder("Stored value kept").count(), 0);
    await page.getByLabel("Client secret").fill("new");
    await button(page, "Save").click();
    assert.doesNotMatch(await page.locator("#oauth2-error").innerText(), /object|\{\}/);
    for (const [label, value] of [["Token URL", grant.token_url], ["Client id", "shop"], ["Audience", "a"], ["Resource", "r"]]) {
      await page.getByLabel(label).fill(value);
    }
    await save(page);
    await button(page, "Test").click();
    await sees(page, "Test failed");
    assert.match((await requests("/grant"))[0].body, /audience=a&resource=r/);
  },

  async "a mistake in a folded option is shown beside it"(page) {
    await addEndpoint("options", "folded");
    await signIn(page, "options");
    for (const [name, value] of [["rate_limit", "1,5"], ["max_concurrency", "many"], ["max_concurrency", "100"]]) {
      await page.goto(`${site}/accounts/options/endpoints/folded/edit`);
      await page.getByText("Delivery options").click();
      await page.locator(`#${name}`).fill(value);
      await button(page, "Save").click();
      await page.locator(`#${name}[aria-invalid]:focus`).waitFor();
    }
    await page.locator("#max_concurrency").fill("8");
    await page.getByText("Filters").click();
    await button(page, "Add label").click();
    await page.keyboard.type("domain\n");
    await sees(page.locator("#filter-error"), "a name and a value");
    assert.equal(await stored("options", "filter"), "{}");
  },

  async "a delivery says when its body is one element of a batch"(page) {
    await addEndpoint("bodies", "bulk", "batch_size => 10");
    await addEndpoint("bodies", "chat", `template => '{"text": "Order {{/data/order}}"}'`);
    await emit("bodies", '{"order": 7}');
    await waitForDeliveries("bodies", "state = 'success'", 2);
    await signIn(page, "bodies", "read");
    for (const [endpoint, text] of [["bulk", "an array"], ["chat", '"Order 7"']]) {
      await page.goto(`${site}/accounts/bodies?endpoint=${endpoint}`);
      await follow(page, "order.paid");
      await sees(page, text);
    }
    assert.equal(await page.getByText("an array").count(), 0);
  },

  async "Back leaves the times of a search as they were"(page) {
    await signIn(page, "times");
    await page.goto(`${site}/accounts/times/deliveries?since=2026-03-01T00:00:00Z`);
    await page.getByLabel("Until").fill("2026-03-02T10:00");
    await follow(page, "Activity");
    await page.goBack();
    assert.equal(await page.getByLabel("From").inputValue(), "2026-03-01T09:00");
    assert.match(await page.getByLabel("Until").inputValue(), /^(2026-03-02T10:00)?$/);
  },

  async "an endpoint with an odd id can be tested, edited and deleted"(page) {
    await sql("SELECT webhooks.generate_secret('odd')");
    await signIn(page, "odd");
    for (const id of ["a/b c+%2F?#é", ".."]) {
      await sql(`SELECT webhooks.create_endpoint('${receiver}/odd', id => '${id}', account => 'odd')`);
      await page.reload();
      await follow(page, "Edit");
      await save(page);
      await button(page, "Test").click();
      await sees(page, "Test success");
      await closeDialog(page);
      await button(page, "Delete").click();
      await confirm(page, "Delete endpoint");
      await sees(page, "No endpoints yet");
    }
  },

  async "a trailing slash is forgiven, and a blank time is explained"(page) {
    await addEndpoint("slash", "blank");
    await signIn(page, null);
    for (const path of ["/operator/", "/accounts/slash/"]) assert.equal((await page.goto(site + path))?.status(), 200, path);
    await follow(page, `${receiver}/blank`);
    await page.getByLabel("Since").fill("");
    await button(page, "Count events").click();
    await sees(page, "Choose the date and time");
  },

  async "a path that names nothing reaches neither the default account nor a whole one"(page) {
    await addEndpoint("paths", "down");
    await emit("paths");
    await waitForDeliveries("paths", "attempts = 1");
    await signIn(page, null);
    const statuses = [];
    for (const path of ["%FF/secret", "paths/endpoints/%FF/cancel", "paths/endpoints/~/cancel", "paths/endpoints/~/rotate"]) {
      const options = { form: { confirmed: "yes" }, headers: { "Sec-Fetch-Site": "same-origin" } };
      statuses.push((await page.request.post(`${site}/accounts/${path}`, options)).status());
    }
    assert.deepEqual(statuses, [404, 404, 404, 404]);
    await waitForDeliveries("paths", "state = 'pending'");
  },
});
