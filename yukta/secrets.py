"""Finding secrets, and keeping their values out of everything that is stored or shown."""

import json
import os
import re
from collections.abc import Callable, Collection
from urllib.parse import quote

from yukta.errors import BadInput
from yukta.values import Json

PREFIX = "decrypted:"


class Mask:
    """Replaces the values of some secrets, in their usual spellings, by `decrypted:<name>`."""

    def __init__(self, on_replace: Callable[[], None]) -> None:
        self.names: set[str] = set()
        self._on_replace = on_replace
        # One tuple, replaced whole, because threads add secrets while the loop masks.
        self._search: tuple[re.Pattern[str], dict[str, str]] | None = None

    def add(self, name: str, value: str) -> None:
        self.names.add(name)
        known = self._search[1] if self._search else {}
        if not value or value in known:
            return
        # Programs print line by line. A line such as `}` gives nothing away, and is everywhere.
        lines = [line.strip() for line in value.splitlines() if re.search(r"\w\W*\w", line)]
        spellings = (value, quote(value, safe=""), json.dumps(value)[1:-1], repr(value)[1:-1])
        label = PREFIX + name
        # The label maps to itself, so that masking twice changes nothing.
        labels = known | dict.fromkeys((*spellings, value.strip() or value, *lines, label), label)
        longest_first = sorted(labels, key=len, reverse=True)
        self._search = re.compile("|".join(map(re.escape, longest_first))), labels

    def text(self, text: str) -> str:
        if self._search is None:
            return text
        pattern, labels = self._search
        masked = pattern.sub(lambda match: labels[match[0]], text)
        if masked != text:
            self._on_replace()
        return masked

    def value(self, value: Json) -> Json:
        if self._search and type(value) is int:  # a numeric secret that was parsed as JSON
            return self._search[1].get(str(value), value)
        return map_text(value, self.text, self.value)


def map_text(value: Json, change: Callable[[str], str], descend: Callable[[Json], Json]) -> Json:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [descend(item) for item in value]
    if isinstance(value, dict):
        return {change(key): descend(item) for key, item in value.items()}
    return value


class Secrets:
    """One engine's secrets. `mask` knows every one that has been resolved."""

    def __init__(self, ask_plugins: Callable[..., str | None], sessions: Collection[str]) -> None:
        self._ask_plugins, self._sessions = ask_plugins, sessions
        self.replaced = 0  # texts in which a secret was masked
        self.mask = self.new_mask()

    def new_mask(self) -> Mask:
        return Mask(self._count)

    def _count(self) -> None:
        self.replaced += 1

    def find(self, name: str, session_id: str) -> str:
        variable = _variable(name)
        # Such names could spell the variable of another session's secret.
        if "__" in variable or not variable:
            raise BadInput(f"{name!r} is no secret name: it is empty or has adjacent separators")
        value = self._ask_plugins(name=name, session_id=session_id)
        if value is None:
            scoped = os.environ.get(f"YUKTA_SECRET_S_{_variable(session_id)}__{variable}")
            if scoped is not None:
                self._check_sole_owner(session_id)
            value = os.environ.get(f"YUKTA_SECRET_{variable}") if scoped is None else scoped
        if value is None:
            raise BadInput(f"Secret not found for key: {name} (set YUKTA_SECRET_{variable})")
        self.mask.add(name, value)
        return value

    def _check_sole_owner(self, session_id: str) -> None:
        for other in list(self._sessions):
            if other != session_id and _variable(other) == _variable(session_id):
                raise BadInput(
                    f"the sessions {session_id!r} and {other!r} would share their secret"
                    " variables; rename one"
                )


def _variable(name: str) -> str:
    return re.sub(r"[^A-Z0-9]", "_", name.upper())
