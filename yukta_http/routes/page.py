"""The web page. It holds no data, so it needs no key; what it asks of the API does."""

import html

import trio

from yukta_http.access import Role
from yukta_http.call import Call
from yukta_http.envelope import Refusal
from yukta_http.page import read_files
from yukta_http.records.drawings import Identity
from yukta_http.routing import Document, Routes

route = Routes("Web page")

_INDEX = "index.html"
_GUARDS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
        " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
        " require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Referrer-Policy": "same-origin",
}


@route("GET /", Role.ANYONE)
async def get_page(call: Call) -> Document:
    """The web page."""
    files = await trio.to_thread.run_sync(read_files)
    content, media_type = files.by_name[_INDEX]
    # A prefix may be asked for without its last slash, where a relative address would miss it.
    folder = html.escape(f"{call.prefix or '.'}/page/{files.edition}")
    page = content.replace(b"{files}", folder.encode())
    return Document(page, media_type, _GUARDS | {"Cache-Control": "no-cache"})


@route("GET /page/{path}", Role.ANYONE)
async def get_page_file(path: str) -> Document:
    """That page's files."""
    files = await trio.to_thread.run_sync(read_files)
    edition, _, name = path.partition("/")
    if name == _INDEX or name not in files.by_name:
        raise Refusal(404, "The page has no such file")
    # While servers are upgraded one by one, another's page may ask this one.
    keeping = "max-age=31536000, immutable" if edition == files.edition else "no-store"
    return Document(*files.by_name[name], _GUARDS | {"Cache-Control": keeping})


@route("GET /whoami", Role.ANYONE, "Caller identified")
async def identify_caller(call: Call) -> Identity:
    """What the key that is sent may do. A missing or wrong one has the role ANYONE."""
    caller = call.caller
    sessions = None if caller.sessions is None else sorted(caller.sessions)
    return Identity(caller.role.name, caller.name, sessions, bool(call.service.settings.keys))
