"""Which environment variables and properties a workflow may read."""

import getpass
import os
import platform
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from yukta.expressions.errors import EvaluationError

_SENSITIVE_WORDS = ("PASSWORD", "PASSWD", "SECRET", "TOKEN", "CREDENTIAL", "PRIVATE", "KEY")
_OPEN_ENVIRONMENT = frozenset({"HOME", "USER", "LANG", "TZ", "HOSTNAME", "PWD", "PATH"})


def _time_zone() -> str | None:
    import tzlocal

    return tzlocal.get_localzone_name()


_SYSTEM_PROPERTIES: dict[str, Callable[[], str | None]] = {
    "user.name": getpass.getuser,
    "user.home": lambda: str(Path.home()),
    "user.dir": lambda: str(Path.cwd()),
    "user.timezone": _time_zone,
    "os.name": lambda: platform.system().replace("Darwin", "Mac OS X"),
    "java.version": lambda: None,
    "file.separator": lambda: os.sep,
    "path.separator": lambda: os.pathsep,
    "line.separator": lambda: os.linesep,
}


class Variables:
    """The values behind `${env.NAME}` and `${sys.name}`.

    *allowed* adds to the names that may be read. *properties* holds the `yukta.var.*` settings
    under their full keys. An unset name gives None; a refused one raises `EvaluationError`.
    """

    def __init__(
        self, allowed: Collection[str], properties: Mapping[str, str], environ: Mapping[str, str]
    ) -> None:
        self._allowed = frozenset(allowed)
        self._properties = properties
        self._environ = environ

    def env(self, name: str) -> str | None:
        self._check(name, name in _OPEN_ENVIRONMENT, "YUKTA_VAR_")
        return self._environ.get(name)

    def sys(self, name: str) -> str | None:
        self._check(name, name in _SYSTEM_PROPERTIES, "yukta.var.")
        if name in self._properties or name not in _SYSTEM_PROPERTIES:
            return self._properties.get(name)
        try:
            return _SYSTEM_PROPERTIES[name]()
        except (OSError, LookupError, RuntimeError):
            # A container may have no entry for its user, and a directory can be deleted.
            return None

    def _check(self, name: str, is_open: bool, open_prefix: str) -> None:
        for word in _SENSITIVE_WORDS:
            if word in name.upper():
                raise EvaluationError(
                    f"the variable '{name}' may not be read, because its name contains {word}; "
                    "use a decrypted: secret"
                )
        if not (is_open or name.startswith(open_prefix) or name in self._allowed):
            raise EvaluationError(
                f"the variable '{name}' may not be read; begin its name with {open_prefix} "
                "or list it in yukta.variables.allowed"
            )
