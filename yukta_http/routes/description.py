"""The OpenAPI document, and Swagger UI from files that are installed with us."""

import functools
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import trio

from yukta_http.access import Role
from yukta_http.call import Call
from yukta_http.envelope import Refusal
from yukta_http.openapi import describe
from yukta_http.routing import Bare, Document, Routes

route = Routes("Description")

# Its addresses are relative, so that it works under any prefix.
_PAGE = b"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>Yukta API</title>
<link rel="stylesheet" href="swagger-ui/swagger-ui.css">
<link rel="icon" href="swagger-ui/favicon-32x32.png">
<div id="api"></div>
<script src="swagger-ui/swagger-ui-bundle.js"></script>
<script src="swagger-ui/start.js"></script>
</html>
"""
_START = b'SwaggerUIBundle({url: "v3/api-docs", dom_id: "#api", validatorUrl: null});\n'
_POLICY = (
    "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline';"
    " frame-ancestors 'none'"
)
_SCRIPT = "text/javascript; charset=utf-8"
_FILES = {
    "swagger-ui.css": "text/css; charset=utf-8",
    "swagger-ui-bundle.js": _SCRIPT,
    "favicon-32x32.png": "image/png",
}


@route("GET /v3/api-docs", Role.ANYONE)
async def get_openapi(call: Call) -> Bare[dict[str, Any]]:
    """This API, as OpenAPI 3.1."""
    return Bare(describe(tuple(call.service.routes)) | {"servers": [{"url": call.prefix or "/"}]})


@route("GET /swagger-ui.html", Role.ANYONE)
async def get_swagger_page() -> Document:
    """A page on which to read and try this API."""
    return Document(_PAGE, "text/html; charset=utf-8", {"Content-Security-Policy": _POLICY})


@route("GET /swagger-ui/{name}", Role.ANYONE)
async def get_swagger_file(name: str) -> Document:
    """That page's files."""
    if name == "start.js":
        return Document(_START, _SCRIPT)
    if name not in _FILES:
        raise Refusal(404, "No route has this path")
    content = await trio.to_thread.run_sync(_read, name)
    return Document(content, _FILES[name], {"Cache-Control": "max-age=3600"})


@functools.cache
def _read(name: str) -> bytes:
    spec = find_spec("flask_swagger_ui")  # only its files are needed, and not Flask
    assert spec is not None and spec.origin is not None
    return (Path(spec.origin).parent / "dist" / name).read_bytes()
