import assert from "node:assert/strict";
import { verifySplit } from "../../examples/receivers/verify.mjs";
import { addEndpoint, button, clipboard, closeDialog, confirm, emit, follow, receiver, requests, run } from "./harness.mjs";
import { sees, signIn, sql, waitForDeliveries } from "./harness.mjs";

await run({
  async "a secret is shown once, and rotated only after a warning"(page) {
    await signIn(page, "secrets");
    await sees(page, "Missing", "No endpoints yet");
    await button(page, "Generate secret").dblclick();
    await button(page, "Copy").click();
    await sees(page, "Copied");
    const first = await clipboard(page);
    assert.match(first, /^whsec_/);
    await page.goto(`${page.url()}/activity`);
    await page.goBack();
    await sees(page, "Ready", "Changed");
    assert.doesNotMatch(await page.content(), /whsec_/);

    await addEndpoint("secrets", "rotated");
    await button(page, "Rotate secret").click();
    await sees(page, "The old secret stops working at once");
    await confirm(page, "Rotate secret");
    const second = await page.locator(".secret code").innerText();
    await page.reload();
    assert.doesNotMatch(await page.content(), /whsec_/);
    await button(page, "Test").click();
    await sees(page, "Test success");
    const [{ headers, body }] = await requests("/rotated");
    const verifies = [first, second].map((secret) => verifySplit(new Headers(headers), Buffer.from(body), secret));
    assert.deepEqual(verifies, [false, true]);
  },

  async "the form keeps what was typed, and says what is wrong beside it"(page) {
    await sql("SELECT webhooks.generate_secret('form')");
    await signIn(page, "form");
    await follow(page, "Add endpoint");
    await sees(page, "A subscriber was added.");
    assert.equal(await page.locator(".types input:not(:checked)").count(), 0);
    assert.equal(await page.getByLabel("marketing").isVisible(), false);
    await page.getByLabel("Endpoint URL").fill("http://localhost/in");
    await button(page, "Add header").click();
    await page.keyboard.type("Host");
    await page.getByLabel("Header value").fill("s3cret-value");
    await button(page, "Clear").click();
    await button(page, "Save").click();
    await sees(page.locator(".events"), "Choose at least one event");
    await page.getByLabel("message.sent").check();
    await button(page, "Save").click();
    await sees(page.locator("#headers-error"), "Host");
    await page.getByLabel("Header name").fill("X-Key");
    await button(page, "Save").click();
    await page.locator("#url[aria-invalid]:focus").waitFor();
    assert.equal(await page.getByLabel("Endpoint URL").inputValue(), "http://localhost/in");

    await page.getByLabel("Endpoint URL").fill(` ${receiver}/form `);
    await page.getByText("Filters").click();
    await page.getByLabel("marketing").check();
    await button(page, "Add label").click();
    await page.keyboard.type("domain");
    await page.getByLabel("Label value").fill("a.example");
    await button(page, "Save").dblclick();
    await sees(page, "The endpoint is saved", "1 custom header", "Updated");
    const saved = "SELECT url, events, filter, state FROM webhooks.endpoints WHERE account = 'form'";
    const expected = `${receiver}/form|{message.sent}|{"domain": ["a.example"], "product": ["marketing"]}|active`;
    assert.equal(await sql(saved), expected);

    await follow(page, "Edit");
    assert.equal(await page.getByPlaceholder("Stored value kept").inputValue(), "");
    assert.doesNotMatch(await page.content(), /s3cret/);
    await button(page, "Save").click();
    await button(page, "Test").click();
    await sees(page.locator("dialog"), "Test success", "HTTP 200", "thanks", /evt_test_/, /dlv_/, /\d m?s/, "cannot reach");
    assert.equal((await requests("/form"))[0].headers["x-key"], "s3cret-value");
    assert.equal(await sql(saved), expected);
  },

  async "a form that is sent again adds no second endpoint"(page) {
    await signIn(page, "twice");
    await follow(page, "Add endpoint");
    const form = { id: await page.locator("[name=id]").inputValue(), url: `${receiver}/twice`, events: "*" };
    const post = () => page.request.post(page.url(), { form, headers: { "Sec-Fetch-Site": "same-origin" } });
    assert.match(await (await post()).text(), /has no secret/);
    assert.match(await (await post()).text(), /saved already/);
    assert.equal(await sql("SELECT count(*) FROM webhooks.endpoints WHERE account = 'twice'"), "1");
  },

  async "Off asks only when it would fail a backlog, and Delete always"(page) {
    await addEndpoint("switch", "down");
    await signIn(page, "switch");
    await page.getByRole("switch", { name: "On" }).dblclick();
    await sees(page, "Inactive");
    assert.ok(await button(page, "Test").isDisabled());
    await page.keyboard.press("Enter");
    await sees(page, /^Active$/);
    await button(page, "Test").click();
    await sees(page.locator("dialog"), "Test failed", "HTTP 503", "back soon", "What to do", "Real events can reach");
    await closeDialog(page);

    await emit("switch");
    await waitForDeliveries("switch", "state = 'pending' AND attempts = 1");
    await page.getByRole("switch").click();
    await sees(page, "1 pending delivery will fail");
    await page.getByRole("link", { name: "Cancel" }).click();
    await waitForDeliveries("switch", "state = 'pending'");
    await follow(page, "Edit");
    await page.getByLabel("Active").uncheck();
    await button(page, "Save").click();
    await confirm(page, "Turn off");
    await sees(page, /^Inactive$/);
    await waitForDeliveries("switch", "state = 'pending'", 0);

    await button(page, "Delete").click();
    await confirm(page, "Delete endpoint");
    await sees(page, "No endpoints yet");
  },

  async "a read token sees no button that it cannot use"(page) {
    await addEndpoint("reader", "read", "profile => 'mailland'");
    await emit("reader");
    await waitForDeliveries("reader", "state = 'success'");
    await signIn(page, "reader", "read");
    const delivery = await sql("SELECT id FROM webhooks.deliveries WHERE account = 'reader'");
    const home = page.url();
    for (const path of ["", "/endpoints/read", "/deliveries", `/deliveries/${delivery}`, "/catalog?type=form.submitted"]) {
      assert.equal((await page.goto(home + path))?.status(), 200);
      assert.equal(await page.locator("main :is([method=post], [href$=edit], [href$=new-endpoint])").count(), 0, path);
    }
    const forced = await page.request.post(`${home}/secret`, { headers: { "Sec-Fetch-Site": "same-origin" } });
    assert.equal(forced.status(), 403);
  },
});
