"""Patterns that find a text however JSON, Python, a URL or HTML has escaped its characters."""

import functools
import re

_PLAIN = re.compile(r"[A-Za-z0-9]+")
_PARTS = re.compile(r"([A-Za-z0-9]+)|(\\+)|(.)", re.DOTALL)
_ESCAPE = r"\\{1,3}"  # more than one where escaped text was escaped again
_LETTERS = {"\b": "b", "\f": "f", "\n": "n", "\r": "r", "\t": "t"}


def fixed_part(text: str) -> str:
    """The longest part of *text* that all of its spellings hold."""
    return max(_PLAIN.findall(text), key=len, default="")


def in_any_spelling(text: str) -> str:
    """A pattern without groups. Encoders differ in what they escape, so each character is free."""
    parts = []
    for plain, backslashes, other in _PARTS.findall(text):
        if count := len(backslashes):
            # As one run, or a search would try every way to pair them up.
            parts.append(rf"(?:{_by_number(backslashes[0])}|\\){{{count},{4 * count}}}")
        else:
            parts.append(plain or _character(other))
    return "".join(parts)


@functools.cache
def _character(character: str) -> str:
    itself = re.escape(character)
    escaped = _ESCAPE + _LETTERS.get(character, itself)
    in_a_form = r"|\+" if character == " " else ""
    return f"(?:{_by_number(character)}|{escaped}|{itself}{in_a_form})"


def _by_number(character: str) -> str:
    from html.entities import html5

    code, utf8 = ord(character), character.encode(errors="surrogatepass")
    utf16 = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    names = [name for name, value in html5.items() if value == character and name.endswith(";")]
    forms = [
        "".join(f"%(?:25)?{byte:02x}" for byte in utf8),
        "".join(f"{_ESCAPE}x{byte:02x}" for byte in utf8),
        "".join(f"{_ESCAPE}u{unit}" for unit in utf16),
        f"{_ESCAPE}(?:x{code:02x}|u{code:08x})",
        f"&(?:amp;)?(?:{'|'.join([f'#0*{code};', f'#x0*{code:x};', *names])})",
    ]
    return f"(?i:{'|'.join(forms)})"
