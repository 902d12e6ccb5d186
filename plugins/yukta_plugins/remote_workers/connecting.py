"""From the settings to NATS's addresses and TLS, and from its refusals to plain words."""

import re
import ssl

from yukta import Invalid, Problem
from yukta_plugins.remote_workers.settings import BUNDLES, WorkerSettings

_BUNDLE = "yukta.workers.ssl-bundle"
_ADDRESS = re.compile(r"((?:nats|tls)://)?((?:[\w.-]+|\[[0-9A-Fa-f:.]+\]):(\d{1,5}))/?", re.ASCII)


def server_urls(settings: WorkerSettings) -> list[str]:
    urls = []
    for place, address in enumerate(settings.addresses, 1):
        if not (match := _ADDRESS.fullmatch(address)) or not 0 < int(match[3]) < 65536:
            # It is not shown, for it may hold a password.
            fault = f"address {place} is not host:port; a token goes in yukta.workers.token"
            raise Invalid([Problem(fault, "yukta.workers.control-plane")])
        urls.append((match[1] or "nats://") + match[2])
    return urls


def tls_context(settings: WorkerSettings) -> ssl.SSLContext | None:
    if not settings.ssl_bundle:
        return None
    prefix = f"{BUNDLES}.{settings.ssl_bundle}"
    given = {_relaxed(key): value for key, value in settings.bundles.items()}

    def file(part: str) -> str | None:
        return given.get(_relaxed(prefix + part), "").removeprefix("file:") or None

    trusted, certificate = file("truststore.certificate"), file("keystore.certificate")
    if not (trusted or certificate):
        fault = f"names no bundle; set {prefix}.truststore.certificate"
        raise Invalid([Problem(fault, "yukta.workers.ssl-bundle")])
    part = "truststore"
    try:
        context = ssl.create_default_context(cafile=trusted)
        if certificate:
            # With no password at all, OpenSSL would ask for one on the terminal.
            part, password = (
                "keystore",
                given.get(_relaxed(prefix + "keystore.private-key-password")),
            )
            context.load_cert_chain(certificate, file("keystore.private-key"), password or "")
    except ssl.SSLError:
        fault = "is not PEM, or its key or its password does not match"
        raise Invalid([Problem(fault, f"{prefix}.{part}")]) from None
    except OSError as error:
        raise Invalid([Problem(f"cannot be read: {error.strerror}", f"{prefix}.{part}")]) from None
    return context


def _relaxed(key: str) -> str:
    """The environment spells a hyphen as a dot, or leaves it out."""
    return re.sub(r"[._-]", "", key).lower()


def explain(error: BaseException, settings: WorkerSettings) -> str:
    text = str(error).removeprefix("nats: ").strip("'") or type(error).__name__
    if "authorization violation" in text.lower():
        return "it refused the token; check yukta.workers.token"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message}); check {_BUNDLE}"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({error.reason}); check the certificate of {_BUNDLE}"
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    if isinstance(error, ConnectionResetError | BrokenPipeError):  # before its reason was read
        certificate = f"check the certificate of {_BUNDLE}, and " if settings.ssl_bundle else ""
        return f"it hung up; {certificate}check yukta.workers.token"
    return text.replace(settings.token, "***") if settings.token else text
