// Reads a JSON list of requests, and prints for each the names of the verifiers that accept it.

import { readFileSync } from "node:fs";
import { Webhook, WebhookVerificationError } from "standardwebhooks";
import Stripe from "stripe";
import { verifyCombined, verifyEd25519, verifySplit, verifyStandard } from "../../examples/receivers/verify.mjs";

/** @typedef {{scheme: "split" | "combined" | "standard" | "ed25519", headers: Record<string, string>, body: string, secret: string}} Case */

const examples = { split: verifySplit, combined: verifyCombined, standard: verifyStandard, ed25519: verifyEd25519 };

/** @type {(request: Case) => boolean} */
function libraryAccepts({ scheme, headers, body, secret }) {
  try {
    if (scheme === "standard") new Webhook(secret).verify(body, headers);
    if (scheme === "combined") Stripe.webhooks.constructEvent(body, headers["x-mlnd-signature"], secret);
    return scheme === "standard" || scheme === "combined";
  } catch (error) {
    if (error instanceof WebhookVerificationError) return false;
    if (error instanceof Stripe.errors.StripeSignatureVerificationError) return false;
    throw error;
  }
}

for (const request of /** @type {Case[]} */ (JSON.parse(readFileSync(0, "utf8")))) {
  const example = examples[request.scheme](new Headers(request.headers), Buffer.from(request.body), request.secret);
  console.log([example && "example", libraryAccepts(request) && "library"].filter(Boolean).join(" "));
}
