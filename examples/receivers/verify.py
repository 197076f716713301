import base64
import hmac
import re
import time
from collections.abc import Mapping
from contextlib import suppress

TOLERANCE_SECONDS = 300

Headers = Mapping[str, str]  # With lower-case names.


def sign(key: bytes, head: str, body: bytes) -> bytes:
    return hmac.digest(key, head.encode() + body, "sha256")


def is_recent(timestamp: str) -> bool:
    is_number = re.fullmatch("[0-9]{1,12}", timestamp) is not None
    return is_number and abs(time.time() - int(timestamp)) <= TOLERANCE_SECONDS


def is_equal(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())


def verify_split(
    headers: Headers, body: bytes, secret: str, prefix: str = "x-webhook-"
) -> bool:
    timestamp = headers.get(prefix + "timestamp", "")
    given = headers.get(prefix + "signature", "")
    digest = sign(secret.encode(), f"{timestamp}.", body).hex()
    return is_recent(timestamp) and is_equal(given, f"v1={digest}")


def verify_combined(
    headers: Headers, body: bytes, secret: str, prefix: str = "x-mlnd-"
) -> bool:
    given = headers.get(prefix + "signature", "")
    timestamp = given.partition(",")[0].removeprefix("t=")
    digest = sign(secret.encode(), f"{timestamp}.", body).hex()
    return is_recent(timestamp) and is_equal(given, f"t={timestamp},v1={digest}")


def verify_standard(
    headers: Headers, body: bytes, secret: str, prefix: str = "webhook-"
) -> bool:
    event_id = headers.get(prefix + "id", "")
    timestamp = headers.get(prefix + "timestamp", "")
    given = headers.get(prefix + "signature", "").split(" ")
    key = base64.b64decode(secret.removeprefix("whsec_") + "==")
    digest = base64.b64encode(sign(key, f"{event_id}.{timestamp}.", body)).decode()
    return is_recent(timestamp) and any(is_equal(one, f"v1,{digest}") for one in given)


def verify_ed25519(
    headers: Headers, body: bytes, public_key: str, prefix: str = "webhook-"
) -> bool:
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    event_id = headers.get(prefix + "id", "")
    timestamp = headers.get(prefix + "timestamp", "")
    given = headers.get(prefix + "signature", "")
    key_bytes = base64.b64decode(public_key.removeprefix("whpk_"))
    key = Ed25519PublicKey.from_public_bytes(key_bytes)
    for one in re.findall("v1a,([A-Za-z0-9+/]{86}==)", given):
        with suppress(InvalidSignature):
            key.verify(
                base64.b64decode(one), f"{event_id}.{timestamp}.".encode() + body
            )
            return is_recent(timestamp)
    return False
