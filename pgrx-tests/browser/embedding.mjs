import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { button, receiver, run, sees, site, sql, token } from "./harness.mjs";

const link = `${site}/settings/hooks/login#${await token("framed")}`;
const application = createServer((_, response) => {
  response.writeHead(200, { "Content-Type": "text/html" }).end(`<iframe src="${link}" width=1000 height=700></iframe>`);
}).listen(0, "127.0.0.1");
await once(application, "listening");
const { port } = /** @type {import("node:net").AddressInfo} */ (application.address());

await run({
  async "an allowed origin frames the pages, with its own name, colour and profile"(page) {
    await page.goto(`http://localhost:${port}/`);
    const frame = page.frameLocator("iframe").locator("body");
    await sees(frame, "Acme", "no secret of their own");
    const add = frame.getByRole("link", { name: "Add endpoint" });
    const colours = await add.evaluate((link) => [getComputedStyle(link).backgroundColor, getComputedStyle(link).color]);
    assert.deepEqual(colours, ["rgb(255, 204, 0)", "rgb(0, 0, 0)"]);
    await add.click();
    await frame.getByLabel("Endpoint URL").fill(`${receiver}/framed`);
    await button(frame, "Save").click();
    await sees(frame, "whsec_", "It will not be shown again");
    assert.equal(await sql("SELECT profile FROM webhooks.endpoints"), "mailland");
    const [cookie] = await page.context().cookies();
    assert.deepEqual([cookie.secure, cookie.sameSite, cookie.path], [true, "None", "/settings/hooks"]);
    assert.ok(cookie.partitionKey);
  },

  async "no other origin does"(page) {
    const refused = page.waitForEvent("console", (message) => message.text().includes("frame-ancestors"));
    await page.goto(`http://127.0.0.1:${port}/`);
    await refused;
  },
});
application.close();
