// Usage: node screenshot.mjs SIGN_IN_LINK FILE

import { launch } from "./chromium.mjs";

const [link, path] = process.argv.slice(2);
const browser = await launch();
const page = await browser.newPage({ viewport: { width: 1200, height: 1000 }, deviceScaleFactor: 1.5, locale: "en-US" });
await page.goto(link);
await page.locator("table").waitFor();
await page.waitForLoadState();
await page.screenshot({ path });
await browser.close();
