"""WEBHOOK_TRIGGER: a run for each signed call."""

import hashlib
import hmac
import re

import attrs

from yukta import Invalid, Vetoed
from yukta.plugin import BadInput, HookCall, Json, Site, Traits, Trigger, doc

_REFERENCE = re.compile(r"decrypted:(.+)|\$\{decrypted:(.+)\}")
_PATH = re.compile(r"[\w-][\w.-]*(/[\w-][\w.-]*)*", re.ASCII)


def _bare(path: str) -> str:
    return path.strip("/")


@attrs.frozen(kw_only=True)
class WebhookTrigger(Trigger):
    """Starts a run for each call of `POST /hooks/{sessionId}/{path}` that is rightly signed.

    It emits `{"body": "<the text as it came>", "headers": {}}`. The call needs no API key.
    """

    type_name = "WEBHOOK_TRIGGER"

    path: str = attrs.field(converter=_bare, metadata=doc("One of its own within the session"))
    secret: str = attrs.field(
        repr=False,
        metadata=doc("The key of the HMAC-SHA256, as `decrypted:<name>`") | {"kind": "SECRET"},
    )
    signature_header: str = attrs.field(
        default="X-Hub-Signature-256", metadata=doc("Holds the prefix, then the body's HMAC in hex")
    )
    signature_prefix: str = attrs.field(default="sha256=", metadata=doc("May be empty"))
    idempotency_header: str | None = attrs.field(
        default=None, metadata=doc("A call that repeats its value gets the first one's run")
    )
    headers: str = attrs.field(default="", metadata=doc("The headers to copy, with commas between"))

    def prepare(self, site: Site) -> None:
        if not _PATH.fullmatch(self.path):
            site.refuse("path", "has letters, digits, '_', '-' and '.', in parts between '/'")
        if not _REFERENCE.fullmatch(self.secret):
            site.warn("secret", "is not of the form decrypted:<name>, so every call is refused")

    def traits(self) -> Traits:
        return Traits(pure=True, hook=self.path)

    def accept(self, call: HookCall) -> tuple[Json, str | None]:
        if not self._is_signed(call):
            raise Vetoed("The signature is missing or wrong")
        try:
            text = call.body.decode()
        except UnicodeDecodeError:
            raise Invalid("The body is not UTF-8 text") from None
        names = (name.strip() for name in self.headers.split(","))
        copied = {
            name: call.headers[name.lower()] for name in names if name.lower() in call.headers
        }
        delivery = call.headers.get((self.idempotency_header or "").lower())
        key = f"hook:{hashlib.sha256(delivery.encode()).hexdigest()}" if delivery else None
        return {"body": text, "headers": copied}, key

    def _is_signed(self, call: HookCall) -> bool:
        if not (reference := _REFERENCE.fullmatch(self.secret)):
            return False
        try:
            secret = call.secret(reference[1] or reference[2])
        except BadInput as error:
            raise Vetoed("The signature is missing or wrong") from error
        given = call.headers.get(self.signature_header.lower(), "")
        digest = given.removeprefix(self.signature_prefix).lower().encode()
        expected = hmac.new(secret.encode(), call.body, hashlib.sha256).hexdigest().encode()
        has_prefix = given.startswith(self.signature_prefix)
        return bool(secret) and has_prefix and hmac.compare_digest(digest, expected)
