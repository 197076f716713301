"""Reads a JSON list of requests, and prints for each the verifiers that accept it."""

import json
import sys

from standardwebhooks.webhooks import Webhook, WebhookVerificationError
from stripe import SignatureVerificationError, WebhookSignature
from verify import (
    TOLERANCE_SECONDS,
    verify_combined,
    verify_ed25519,
    verify_split,
    verify_standard,
)

EXAMPLES = {
    "split": verify_split,
    "combined": verify_combined,
    "standard": verify_standard,
    "ed25519": verify_ed25519,
}


def library_accepts(
    scheme: str, headers: dict[str, str], body: str, secret: str
) -> bool:
    try:
        if scheme == "standard":
            Webhook(secret).verify(body, headers)
        if scheme == "combined":
            signature = headers.get("x-mlnd-signature", "")
            WebhookSignature.verify_header(body, signature, secret, TOLERANCE_SECONDS)
    except (WebhookVerificationError, SignatureVerificationError):
        return False
    return scheme in ("standard", "combined")


for request in json.load(sys.stdin):
    example = EXAMPLES[request["scheme"]]
    verdicts = {
        "example": example(
            request["headers"], request["body"].encode(), request["secret"]
        ),
        "library": library_accepts(**request),
    }
    print(*(name for name, accepts in verdicts.items() if accepts))
