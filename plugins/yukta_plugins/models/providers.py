"""The providers of chat models."""

from urllib.parse import urlsplit

import attrs

from yukta.plugin import BadInput


@attrs.frozen
class Provider:
    name: str
    sdk: str
    usual_url: str
    version_path: str | None
    """What the URL that the SDK is given ends in, whether or not the user wrote `/v1`."""

    def url_for_sdk(self, url: str) -> str:
        if self.version_path is None:
            return url
        parts = urlsplit(url)
        path = parts.path.rstrip("/").removesuffix("/v1") + self.version_path
        return parts._replace(path=path).geturl()


OLLAMA = Provider("ollama", "openai", "http://localhost:11434", "/v1")
_OPENAI = Provider("openai", "openai", "https://api.openai.com/v1", None)
PROVIDERS = {
    "openai": _OPENAI,
    "openai-compatible": _OPENAI,
    "anthropic": Provider("anthropic", "anthropic", "https://api.anthropic.com", ""),
    "ollama": OLLAMA,
}


def provider_named(name: object) -> Provider:
    if (provider := PROVIDERS.get(str(name).strip().lower())) is None:
        raise BadInput(f"the provider must be one of {', '.join(PROVIDERS)}; got {name!r:.40}")
    return provider
