"""Getting back the call that was approved, from the stored form in which secrets are names."""

from collections.abc import Callable

from yukta.plugin import Context, Json
from yukta_plugins.mcp_tools.limits import ToolRefused

_SECRET_PREFIX = "decrypted:"


def as_approved(shown: Json, resolve_again: Callable[[], Json], ctx: Context) -> Json:
    """*shown*, with secrets put back only where the node's config puts them.

    Looking a secret up by the name in the text would give any secret to whoever sends its name.
    """

    def restored(stored: Json, fresh: Json) -> Json:
        if isinstance(stored, dict):
            fresh = fresh if isinstance(fresh, dict) else {}
            return {key: restored(value, fresh.get(key)) for key, value in stored.items()}
        if isinstance(stored, list):
            fresh = dict(enumerate(fresh if isinstance(fresh, list) else ()))
            return [restored(value, fresh.get(index)) for index, value in enumerate(stored)]
        if not (isinstance(stored, str) and _SECRET_PREFIX in stored):
            return stored
        if not (isinstance(fresh, str | int) and ctx.masked(str(fresh)) == ctx.masked(stored)):
            raise ToolRefused("an argument that holds a secret has changed since it was shown")
        return fresh

    return restored(shown, resolve_again()) if _SECRET_PREFIX in repr(shown) else shown
