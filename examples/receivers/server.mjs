import { createServer } from "node:http";
import { verifySplit } from "./verify.mjs";

const { PORT, WEBHOOK_SECRET } = process.env;
if (!WEBHOOK_SECRET) throw new Error("WEBHOOK_SECRET is not set");

createServer((request, response) => {
  /** @type {Buffer[]} */
  const chunks = [];
  request.on("data", (chunk) => chunks.push(chunk));
  request.on("end", () => {
    const body = Buffer.concat(chunks);
    const headers = new Headers(/** @type {Record<string, string>} */ (request.headers));
    const isGenuine = verifySplit(headers, body, WEBHOOK_SECRET);
    if (isGenuine) console.log(JSON.parse(body.toString()).id); // Store the event here.
    response.writeHead(isGenuine ? 204 : 401).end();
  });
}).listen(Number(PORT), "127.0.0.1");
