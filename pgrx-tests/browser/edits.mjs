import assert from "node:assert/strict";
import { addEndpoint, button, closeDialog, confirm, emit, follow, quote, receiver, run } from "./harness.mjs";
import { save, sees, signIn, site, sql, waitForDeliveries, waitForSql } from "./harness.mjs";

/** @type {(account: string, columns: string) => Promise<string>} */
const stored = (account, columns) => sql(`SELECT ${columns} FROM webhooks.endpoints e WHERE account = '${account}' ORDER BY id`);

/** Clicks while another transaction has made a change, and commits that once the click waits for it.
 * @type {(change: string, click: () => Promise<void>) => Promise<void>} */
async function race(change, click) {
  await sql(`BEGIN; SELECT webhooks.${change}`);
  await click();
  await waitForSql("SELECT count(*) FROM pg_locks WHERE NOT granted", "1");
  await sql("COMMIT");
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
    await sees(page, "Batches of up to 10 events", "Waits up to 2.0 s", "0.25 requests a second", "In order", "OAuth2");
    await follow(page, "Edit");
    await page.getByLabel("Description").fill("");
    await page.getByLabel("marketing").uncheck();
    await save(page);
    assert.equal(await stored("kept", "description IS NULL, filter ? 'product', filter -> 'note' ? E'two\\nlines'"), "t|f|t\nf|t|t");
  },

  async "a save that races another asks, and then changes only what was edited"(page) {
    await addEndpoint("race", "raced", `events => '{order.*}', headers => '{"X-Old": "a"}'`);
    await signIn(page, "race");
    await follow(page, "Edit");
    await page.getByLabel("Other types or patterns").fill("order.*, mine.*");
    await button(page, "Remove").click();
    const theirs = `events => '{order.*,theirs.*}', headers => '{"X-Old": "", "X-New": "b"}', description => 'Theirs', rate_limit => 5`;
    await race(`update_endpoint('raced', ${theirs}, account => 'race'), webhooks.disable_endpoint('raced', 'race')`, () => button(page, "Save").click());
    await sees(page, "has been changed since");
    assert.doesNotMatch(await page.getByRole("alert").innerText(), /would replace/);
    const shown = ["Description", "Other types or patterns", "Header name"].map((label) => page.getByLabel(label).inputValue());
    assert.deepEqual(await Promise.all(shown), ["Theirs", "order.*, theirs.*, mine.*", "X-New"]);
    await save(page);
    assert.equal(await stored("race", "events, header_names, description, rate_limit, state"), "{order.*,theirs.*,mine.*}|{X-New}|Theirs|5|inactive");

    await button(page, "Rotate secret").click();
    await race("rotate_secret('race')", () => confirm(page, "Rotate secret"));
    await sees(page, "It was not rotated again");
  },

  async "a conflict shows the other edit, and names what this one would replace"(page) {
    await addEndpoint("clash", "both", "max_concurrency => 8");
    await signIn(page, "clash");
    await follow(page, "Edit");
    await page.getByText("Delivery options").click();
    for (const [name, value] of [["description", "Mine"], ["batch_size", "10"], ["max_concurrency", "16"]]) await page.locator(`#${name}`).fill(value);
    await button(page, "Add header").click();
    await page.getByLabel("Header name").fill("x-key");
    await page.getByLabel("Header value").fill("mine");
    await sql(`SELECT webhooks.update_endpoint('both', template => '1', description => 'Theirs', headers => '{"X-Key": "k"}',
      filter => '{"region": "eu", "product": "marketing"}', account => 'clash')`);
    await button(page, "Save").click();
    await sees(page, "would replace this: “Description” was set to “Theirs”. The header “x-key” was added.");
    assert.ok(await page.getByLabel("marketing").isChecked());
    await button(page, "Save").click();
    await sees(page, "“Events in a batch” cannot have this value. An endpoint cannot have both");
    assert.equal(await page.locator("#template").inputValue(), "1");
    await page.locator("#template").fill("");
    await save(page);
    const columns = "description, batch_size, template IS NULL, max_concurrency, header_names, filter ?& '{region,product}'";
    assert.equal(await stored("clash", columns), "Mine|10|t|16|{x-key}|t");
  },

  async "a secret that is the operator's has no button, and each new token warns of it"(page) {
    await sql(`SELECT webhooks.create_endpoint('${receiver}/audit', id => 'audit', internal => true, account => 'mixed')`);
    await signIn(page, "mixed");
    for (const state of ["Missing", "Ready"]) {
      await sees(page.getByRole("region", { name: "Signing secret" }), state, "We manage this secret");
      assert.equal(await page.getByRole("button", { name: "secret" }).count(), 0);
      await sql("SELECT webhooks.generate_secret('mixed', if_not_exists => true)");
      await page.reload();
    }
    await signIn(page, null);
    await follow(page, "Tokens");
    await page.getByLabel("Account", { exact: true }).fill("mixed");
    await button(page, "Create token").click();
    await sees(page, 'signs for internal endpoint "audit"');
    await page.goto(`${site}/accounts/mixed`);
    await button(page, "Rotate secret").waitFor();
  },

  async "a template and batches are shown, set and removed"(page) {
    await addEndpoint("shapes", "shaped");
    await signIn(page, "shapes");
    /** @type {(fields: Record<string, string>) => Promise<void>} */
    const fill = async (fields) => {
      await page.goto(`${site}/accounts/shapes/endpoints/shaped/edit`);
      await page.getByText("Delivery options").click();
      for (const [name, value] of Object.entries(fields)) await page.locator(`#${name}`).fill(value);
    };
    const shape = () => stored("shapes", "concat_ws(' ', template, batch_size, batch_wait)");
    for (const [name, value, words] of [
      ["template", "{text", "“Template” must be valid JSON"],
      ["batch_size", "1", "“Events in a batch” cannot have this value"],
      ["batch_size", "ten", "“Events in a batch” must be a whole number"],
      ["batch_wait", "2", "It needs a value for “Events in a batch”."],
    ]) {
      await fill({ [name]: value });
      await button(page, "Save").click();
      await sees(page, words);
      await page.locator(`#${name}[aria-invalid]:focus`).waitFor();
    }
    await fill({ template: '{"text": "Order {{/data/order}}",\n "n": 1.50}' });
    await save(page);
    assert.equal(await shape(), '{"n": 1.50, "text": "Order {{/data/order}}"}');
    await follow(page, `${receiver}/shaped`);
    await sees(page.getByRole("region", { name: "Template" }), "Order {{/data/order}}", "1.50");
    await fill({ template: "", batch_size: "20", batch_wait: "1.5" });
    await save(page);
    assert.equal(await shape(), "20 00:00:01.5");
    await fill({ batch_size: "" });
    assert.equal(await page.locator("#batch_wait").inputValue(), "1.5");
    await save(page);
    assert.equal(await shape(), "");
  },

  async "a mistake in a folded option is shown beside it"(page) {
    await addEndpoint("options", "folded");
    await signIn(page, "options");
    for (const [name, value] of [["rate_limit", "1,5"], ["max_concurrency", ""], ["max_concurrency", "many"], ["max_concurrency", "100"]]) {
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
    await sql("SELECT webhooks.update_endpoint('bulk', batch_size => 0, account => 'bodies')");
    await sql("SELECT webhooks.update_endpoint('chat', template => 'null', batch_size => 10, account => 'bodies')");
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
