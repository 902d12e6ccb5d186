"""The providers of chat models."""

from urllib.parse import urlsplit

import attrs

from yukta.plugin import BadInput
from yukta_plugins.outbound import Destination


@attrs.frozen
class Provider:
    name: str
    sdk: str
    usual_url: str
    path: str | None
    """What is added to a base URL, in place of a `/v1` that the user may have written."""
    has_temperature: bool = True
    """False where the SDK has dropped it: then it is sent only if a workflow asks."""

    def within(self, base: Destination) -> Destination:
        if self.path is None:
            return base
        parts = urlsplit(base.url)
        path = parts.path.rstrip("/").removesuffix("/v1") + self.path
        return attrs.evolve(base, url=parts._replace(path=path).geturl())


OLLAMA = Provider("ollama", "openai", "http://localhost:11434", "/v1")
_OPENAI = Provider("openai", "openai", "https://api.openai.com/v1", None)
PROVIDERS = {
    "openai": _OPENAI,
    "openai-compatible": _OPENAI,
    "anthropic": Provider(
        "anthropic", "anthropic", "https://api.anthropic.com", "", has_temperature=False
    ),
    "ollama": OLLAMA,
}


def provider_named(name: object) -> Provider:
    if (provider := PROVIDERS.get(str(name).strip().lower())) is None:
        raise BadInput(f"the provider must be one of {', '.join(PROVIDERS)}; got {name!r:.40}")
    return provider
