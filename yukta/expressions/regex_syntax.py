"""Java's regular expression syntax, rewritten for RE2.

Errors never quote the pattern, which may have come from a message.
"""

import re
import sys

from yukta.expressions.errors import EvaluationError
from yukta.expressions.limits import MAX_NESTING
from yukta.expressions.text import from_units

# A character class is a list of members: ranges of code points, and RE2's Unicode properties.
_Members = list[tuple[int, int] | str]


def _ranges(ends: str) -> _Members:
    return [(ord(low), ord(high)) for low, high in zip(ends[::2], ends[1::2], strict=True)]


_SHORTHANDS = {
    "d": _ranges("09"),
    "w": _ranges("09AZ__az"),
    "s": _ranges("\t\r  "),
    "h": _ranges("\t\t  \xa0\xa0\u1680\u1680\u180e\u180e\u2000\u200a\u202f\u202f\u205f\u205f")
    + _ranges("\u3000\u3000"),
    "v": _ranges("\n\r\x85\x85\u2028\u2029"),
}
_POSIX = {
    "Lower": "az",
    "Upper": "AZ",
    "ASCII": "\x00\x7f",
    "Alpha": "AZaz",
    "Digit": "09",
    "Alnum": "09AZaz",
    "Punct": "!/:@[`{~",
    "Graph": "!~",
    "Print": " ~",
    "Blank": "\t\t  ",
    "Cntrl": "\x00\x1f\x7f\x7f",
    "XDigit": "09AFaf",
    "Space": "\t\r  ",
}
_CATEGORIES = {
    "alphabetic": "L",
    "letter": "L",
    "lowercase": "Ll",
    "uppercase": "Lu",
    "titlecase": "Lt",
    "digit": "Nd",
    "punctuation": "P",
    "control": "Cc",
}
_CONTROLS = {"t": 9, "n": 10, "f": 12, "r": 13, "a": 7, "e": 27}
_OUTSIDE_CLASSES = {
    "b": r"\b",
    "B": r"\B",
    "A": r"\A",
    "z": r"\z",
    "Z": r"\z",
    "R": r"(?:\r\n|[\n-\r\x{85}\x{2028}\x{2029}])",
}
_UNSUPPORTED = {
    r"\(\?<?[=!]": "look-around",
    r"\\[1-9k]": "a back-reference",
    r"\(\?>": "an atomic group",
    r"(?:[*+?]|\{\d+,?\d*\})\+": "a possessive quantifier",
    r"\(\?[a-z]*U": "the flag U",
}
_ANY_UNSUPPORTED = "|".join(f"({syntax})" for syntax in _UNSUPPORTED)


def translate(pattern: str) -> str:
    unquoted = re.sub(r"(?s)\\Q(.*?)(?:\\E|\Z)|\\.", _unquote, pattern)
    return _Translator(unquoted).pattern()


def invalid(reason: str) -> EvaluationError:
    return EvaluationError(f"the regular expression is not valid: {reason}")


def _unsupported(what: str) -> EvaluationError:
    return EvaluationError(f"{what} is not supported in a regular expression")


def _unquote(match: re.Match[str]) -> str:
    return match[0] if match[1] is None else "".join(_code(ord(char)) for char in match[1])


def _code(point: int) -> str:
    return f"\\x{{{point:x}}}"


def _written(members: _Members, negated: bool = False) -> str:
    if not members:
        return _written([(0, sys.maxunicode)], not negated)
    parts = (m if isinstance(m, str) else f"{_code(m[0])}-{_code(m[1])}" for m in members)
    return ("[^" if negated else "[") + "".join(parts) + "]"


def _complement(members: _Members) -> _Members:
    ranges = [member for member in members if not isinstance(member, str)]
    if len(ranges) < len(members):
        raise _unsupported("a Unicode property under && or a nested [^")
    gaps: _Members = []
    start = 0
    for low, high in [*sorted(ranges), (sys.maxunicode + 1, 0)]:
        if low > start:
            gaps.append((start, low - 1))
        start = max(start, high + 1)
    return gaps


def _property(name: str, negated: bool) -> _Members:
    if name in _POSIX:
        members = _ranges(_POSIX[name])
        return _complement(members) if negated else members
    bare = re.sub(r"^(?:Is|java|(?:script|sc|general_category|gc)=)", "", name)
    return [f"\\{'P' if negated else 'p'}{{{_CATEGORIES.get(bare.lower(), bare.title())}}}"]


class _Translator:
    def __init__(self, source: str) -> None:
        self._source = source
        self._at = 0
        # The flags in force in each open group.
        self._flags: list[set[str]] = [set()]

    def pattern(self) -> str:
        parts = []
        while self._more():
            parts.append(self._piece())
        return "".join(parts)

    def _take(self, syntax: str) -> re.Match[str] | None:
        match = re.compile(syntax).match(self._source, self._at)
        if match:
            self._at = match.end()
        return match

    def _next(self) -> str:
        if self._at == len(self._source):
            raise invalid("it ends too early")
        self._at += 1
        return self._source[self._at - 1]

    def _more(self) -> bool:
        if "x" in self._flags[-1]:
            self._take(r"(?:[ \t-\r]|#.*)+")
        return self._at < len(self._source)

    def _piece(self) -> str:
        if match := self._take(_ANY_UNSUPPORTED):
            raise _unsupported(list(_UNSUPPORTED.values())[(match.lastindex or 0) - 1])
        if match := self._take(r"\\([bBAzZR])"):
            return _OUTSIDE_CLASSES[match[1]]
        char = self._next()
        if char == "\\":
            escaped = self._escape()
            return _code(escaped) if isinstance(escaped, int) else _written(escaped)
        if char == "[":
            return _written(*self._character_class(1))
        if char == "(":
            return self._group()
        if char == ")" and len(self._flags) > 1:
            self._flags.pop()
        if char == "." and not self._flags[-1] & {"s", "d"}:
            return r"[^\n\r\x{85}\x{2028}\x{2029}]"
        return char if char.isascii() else _code(ord(char))

    def _group(self) -> str:
        match = self._take(r"\?([idmsux]*)(?:-([idmsux]*))?([:)])")
        if match is None:
            self._take(r"\?<[A-Za-z][A-Za-z0-9]*>")
            self._flags.append(self._flags[-1])
            return "(?:"
        flags = (self._flags[-1] | set(match[1])) - set(match[2] or "")
        if match[3] == ")":
            self._flags.pop()
        self._flags.append(flags)
        on = "".join(flag for flag in "ims" if flag in flags)
        off = "".join(flag for flag in "ims" if flag not in flags)
        return f"(?{on}{'-' if off else ''}{off}{match[3]}"

    def _escape(self) -> int | _Members:
        """Read what follows a backslash: one code point, or a class."""
        if match := self._take(r"(?i:u(d[89ab][0-9a-f]{2})\\u(d[c-f][0-9a-f]{2}))"):
            return ord(from_units(chr(int(match[1], 16)) + chr(int(match[2], 16))))
        if match := self._take(r"u([\dA-Fa-f]{4})|x([\dA-Fa-f]{2})|x\{([\dA-Fa-f]{1,6})\}"):
            return int(match[1] or match[2] or match[3], 16)
        if match := self._take(r"0([0-3][0-7]{2}|[0-7]{1,2})"):
            return int(match[1], 8)
        if match := self._take(r"(?a)([pP])(?:\{([\w=]+)\}|(\w))"):
            return _property(match[2] or match[3], negated=match[1] == "P")
        char = self._next()
        if not (char.isascii() and char.isalnum()):
            return ord(char)
        if members := _SHORTHANDS.get(char.lower()):
            return _complement(members) if char.isupper() else members
        if char == "c":
            return ord(self._next()) ^ 64
        if char not in _CONTROLS:
            raise invalid("it has an unknown escape")
        return _CONTROLS[char]

    def _character_class(self, depth: int) -> tuple[_Members, bool]:
        if depth > MAX_NESTING:
            raise invalid("its classes nest too deeply")
        negated = self._take(r"\^") is not None
        start = self._at
        operands: list[_Members] = [[]]
        while self._more():
            if self._at > start and self._take(r"\]"):
                if len(operands) == 1:
                    return operands[0], negated
                outside = [gap for members in operands if members for gap in _complement(members)]
                return _complement(outside), negated
            if self._take("&&"):
                operands.append([])
            elif self._take(r"\["):
                members, inverse = self._character_class(depth + 1)
                operands[-1] += _complement(members) if inverse else members
            else:
                operands[-1] += self._range()
        raise invalid("missing ]")

    def _range(self) -> _Members:
        low = self._member()
        if not isinstance(low, int):
            return low
        high = self._member() if self._take(r"-(?![\[\]])") else low
        if not isinstance(high, int) or high < low:
            raise invalid("it has a bad range of characters")
        return [(low, high)]

    def _member(self) -> int | _Members:
        char = self._next()
        return self._escape() if char == "\\" else ord(char)
