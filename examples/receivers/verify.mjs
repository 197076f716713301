import { createHmac, createPublicKey, timingSafeEqual, verify } from "node:crypto";

const TOLERANCE_SECONDS = 300;

/** @typedef {(headers: Headers, body: Buffer, secret: string, prefix?: string) => boolean} Verify */

/** @type {(key: string | Buffer, head: string, body: Buffer) => Buffer} */
const sign = (key, head, body) => createHmac("sha256", key).update(head).update(body).digest();

/** @type {(time: string | null | undefined) => boolean} */
const isRecent = (time) => Math.abs(Date.now() / 1000 - Number(time)) <= TOLERANCE_SECONDS;

/** @type {(given: string | null, expected: string) => boolean} */
function isEqual(given, expected) {
  const [left, right] = [Buffer.from(given ?? ""), Buffer.from(expected)];
  return left.length === right.length && timingSafeEqual(left, right);
}

/** @type {Verify} */
export function verifySplit(headers, body, secret, prefix = "X-Webhook-") {
  const time = headers.get(`${prefix}Timestamp`);
  const digest = sign(secret, `${time}.`, body).toString("hex");
  return isRecent(time) && isEqual(headers.get(`${prefix}Signature`), `v1=${digest}`);
}

/** @type {Verify} */
export function verifyCombined(headers, body, secret, prefix = "X-MLND-") {
  const given = headers.get(`${prefix}Signature`);
  const time = given?.match(/^t=(\d+),/)?.[1];
  const digest = sign(secret, `${time}.`, body).toString("hex");
  return isRecent(time) && isEqual(given, `t=${time},v1=${digest}`);
}

/** @type {Verify} */
export function verifyStandard(headers, body, secret, prefix = "webhook-") {
  const [id, time, given] = ["id", "timestamp", "signature"].map((name) => headers.get(prefix + name));
  const key = Buffer.from(secret.replace(/^whsec_/, ""), "base64");
  const digest = sign(key, `${id}.${time}.`, body).toString("base64");
  return isRecent(time) && (given ?? "").split(" ").some((one) => isEqual(one, `v1,${digest}`));
}

/** @type {Verify} */
export function verifyEd25519(headers, body, publicKey, prefix = "webhook-") {
  const [id, time, given] = ["id", "timestamp", "signature"].map((name) => headers.get(prefix + name));
  const x = Buffer.from(publicKey.replace(/^whpk_/, ""), "base64").toString("base64url");
  const key = createPublicKey({ format: "jwk", key: { kty: "OKP", crv: "Ed25519", x } });
  const signed = Buffer.concat([Buffer.from(`${id}.${time}.`), body]);
  const signatures = (given ?? "").split(" ").filter((one) => one.startsWith("v1a,"));
  return isRecent(time) && signatures.some((one) => verify(null, signed, key, Buffer.from(one.slice(4), "base64")));
}
