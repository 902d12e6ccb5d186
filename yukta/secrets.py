"""Finding secrets, and keeping their values out of everything that is stored or shown."""

import functools
import os
import re
from collections.abc import Callable, Collection

from yukta.errors import BadInput
from yukta.spellings import fixed_part, in_any_spelling
from yukta.values import Json

PREFIX = "decrypted:"


class _Search:
    def __init__(self, labels: dict[str, str]) -> None:
        self.labels = labels
        self._longest_first = sorted(labels, key=len, reverse=True)
        # Nearly every text is cleared by this, which is far quicker to build and to run.
        self.suspect = re.compile("|".join(sorted(set(map(fixed_part, labels))))).search

    @functools.cached_property
    def _pattern(self) -> re.Pattern[str]:
        # A group at the end tells which one matched. One at the start would slow the search.
        return re.compile("|".join(f"{in_any_spelling(text)}()" for text in self._longest_first))

    def replace(self, text: str) -> str:
        return self._pattern.sub(self._label, text)

    def _label(self, match: re.Match[str]) -> str:
        assert match.lastindex is not None
        found = self._longest_first[match.lastindex - 1]
        return match[0] if self.labels[found] == found else self.labels[found]


class Mask:
    """Replaces the values of some secrets, in their usual spellings, by `decrypted:<name>`."""

    def __init__(self, on_replace: Callable[[], None]) -> None:
        self.names: set[str] = set()
        self._on_replace = on_replace
        # Replaced whole, because threads add secrets while the loop masks.
        self._search: _Search | None = None

    def add(self, name: str, value: str) -> None:
        self.names.add(name)
        known = self._search.labels if self._search else {}
        if not value or value in known:
            return
        # Programs print line by line. A line such as `}` gives nothing away, and is everywhere.
        lines = [line.strip() for line in value.splitlines() if re.search(r"\w\W*\w", line)]
        label = PREFIX + name
        # The label maps to itself, so that masking twice changes nothing.
        texts = (value, value.strip() or value, *lines, label)
        self._search = _Search(known | dict.fromkeys(texts, label))

    def text(self, text: str) -> str:
        if (search := self._search) is None or not search.suspect(text):
            return text
        masked = search.replace(text)
        if masked != text:
            self._on_replace()
        return masked

    def value(self, value: Json) -> Json:
        if self._search and type(value) is int:  # a numeric secret that was parsed as JSON
            return self._search.labels.get(str(value), value)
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
