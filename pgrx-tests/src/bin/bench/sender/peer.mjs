// The peer: Graphile Worker as a webhook sender, in the fastest form that we found.
// It prints "ready", starts at the first line of input, and ends when the input does.

import { createHmac, randomBytes } from "node:crypto";
import { once } from "node:events";
import { createSecureContext } from "node:tls";
import { Logger, run, runMigrations } from "graphile-worker";
import pg from "pg";
import { Pool } from "undici";

const BATCH_DELAY_MS = 50;
const TIMEOUT_MS = 15_000;

/** @type {{host: string, database: string, url: string, ca: string, concurrency: number, refetchDelayMs: number}} */
const { host, database, url, ca, concurrency, refetchDelayMs } = JSON.parse(process.argv[2]);
const localQueueSize = Math.max(1000, 2 * concurrency);
const secureContext = createSecureContext({ ca });
const secret = randomBytes(32);

const pgPool = new pg.Pool({ host, port: 5432, database, user: "postgres", ssl: false });
pgPool.on("error", fail).on("connect", (client) => client.on("error", fail));
/** @type {Map<string, Pool>} */
const pools = new Map();
/** @type {Map<string, {connections: Pool, path: string}>} */
const targets = new Map();
const logger = new Logger(() => (level, message) => {
  if (level === "error" && !message.includes("the receiver answered")) console.error(`peer: ${message}`);
});

/** @type {{id: string, status: number, duration: number}[]} */
let unwritten = [];

/** @param {unknown} error */
function fail(error) {
  console.error(error);
  process.exit(1);
}

/** @param {string} address */
function targetOf(address) {
  const known = targets.get(address);
  if (known) return known;
  const { origin, pathname } = new URL(address);
  const connections =
    pools.get(origin) ??
    new Pool(origin, {
      connections: concurrency,
      connect: { secureContext },
      allowH2: false,
      headersTimeout: TIMEOUT_MS,
      bodyTimeout: TIMEOUT_MS,
      keepAliveTimeout: 30_000,
    });
  const target = { connections, path: pathname };
  pools.set(origin, connections);
  targets.set(address, target);
  return target;
}

/**
 * Resolves to the status. `dispatch` is undici's fastest interface, since it makes no stream.
 * @param {{connections: Pool, path: string}} target
 * @param {Record<string, string>} headers
 * @param {string} body
 * @returns {Promise<number>}
 */
function post({ connections, path }, headers, body) {
  return new Promise((resolve, reject) => {
    let status = 0;
    connections.dispatch(
      { path, method: "POST", headers, body },
      {
        onRequestStart() {},
        onResponseStart: (_, code) => void (status = code),
        onResponseData() {},
        onResponseEnd: () => resolve(status),
        onResponseError: (_, error) => reject(error),
      },
    );
  });
}

/** @type {import("graphile-worker").Task} */
async function deliver(data, { job }) {
  const started = Date.now();
  const timestamp = String(Math.floor(started / 1000));
  const id = `evt_${job.id}`;
  const body = JSON.stringify({ id, type: "order.paid", schema_version: "1", created_at: job.created_at, livemode: true, data });
  const signature = createHmac("sha256", secret).update(`${timestamp}.${body}`).digest("hex");
  const headers = {
    "content-type": "application/json",
    "user-agent": "peer/1.0",
    "x-webhook-event-id": id,
    "x-webhook-delivery-id": `dlv_${job.id}`,
    "x-webhook-timestamp": timestamp,
    "x-webhook-signature": `v1=${signature}`,
  };
  const status = await post(targetOf(/** @type {{url?: string}} */ (data).url ?? url), headers, body);
  unwritten.push({ id: job.id, status, duration: Date.now() - started });
  if (status >= 300) throw new Error(`the receiver answered ${status}`);
}

async function writeHistory() {
  const rows = unwritten;
  if (rows.length === 0) return;
  unwritten = [];
  await pgPool.query({
    name: "history",
    text: "INSERT INTO history SELECT * FROM unnest($1::bigint[], $2::smallint[], $3::integer[])",
    values: [rows.map((row) => row.id), rows.map((row) => row.status), rows.map((row) => row.duration)],
  });
}

await runMigrations({ pgPool, logger });
await pgPool.query(`CREATE TABLE history (
  job_id bigint PRIMARY KEY, http_status smallint, duration_ms integer, finished_at timestamptz DEFAULT now())`);
process.stdin.on("end", () => process.exit());
console.log("ready");
await once(process.stdin, "data");

setInterval(() => writeHistory().catch(fail), BATCH_DELAY_MS);
const refetchDelay = { durationMs: refetchDelayMs, threshold: localQueueSize - 1, maxAbortThreshold: Infinity };
await run({
  pgPool,
  logger,
  noHandleSignals: true,
  taskList: { deliver },
  parsedCronItems: [],
  preset: {
    worker: {
      concurrentJobs: concurrency,
      // After a refetch delay it can miss a notification, and would then wait for two seconds.
      pollInterval: BATCH_DELAY_MS,
      localQueue: { size: localQueueSize, ...(refetchDelayMs > 0 && { refetchDelay }) },
      completeJobBatchDelay: BATCH_DELAY_MS,
      failJobBatchDelay: BATCH_DELAY_MS,
    },
  },
});
