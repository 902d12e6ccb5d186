"""Finding the words of a command that a shell or an interpreter would run as code."""

import re
from collections.abc import Iterator, Sequence

import attrs


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text)


@attrs.frozen
class _Interpreter:
    """A program whose first operand is code if a certain option precedes it."""

    name: re.Pattern[str] = attrs.field(converter=_pattern)
    code_option: re.Pattern[str] = attrs.field(converter=_pattern)
    option_with_value: re.Pattern[str] = attrs.field(converter=_pattern)

    def code_positions(self, words: Sequence[str], first: int) -> range:
        position, takes_code = first, False
        while position < len(words) and words[position].startswith(("-", "+")):
            option = words[position]
            takes_code = takes_code or bool(self.code_option.match(option))
            position += 2 if self.option_with_value.fullmatch(option) else 1
            if option in ("-", "--"):
                break
        return range(first, min(position + 1, len(words)) if takes_code else first)


_INTERPRETERS = (
    _Interpreter(
        r"(a|r?ba|da|[mo]?k|pdk|z|t?c|fi|ya|po|hu)?sh[\d.]*",
        r"[-+][A-Za-z]*c|--command",
        r"[-+][A-Za-z]*[oO]|--rcfile|--init-file",
    ),
    _Interpreter(r"(python|pypy)[\d.]*", r"-[bBdEiIOPqsSuv]*c", r"-[WX]"),
    _Interpreter(r"(perl|ruby)[\d.]*", r"-[alnpsw\d]*[eE]", r"-[Ir]"),
    _Interpreter(r"node(js)?", r"-[ep]|--(eval|print)", r"-r|--require|--import"),
)
# Programs that hand an option's value to a shell, or split it into a command, wherever it stands.
_COMMAND_OPTIONS = {
    **dict.fromkeys(("su", "runuser", "flock", "script"), re.compile(r"-[A-Za-z]*c|--command=?")),
    "env": re.compile(r"-[iv]*S|--split-string=?"),
}


def code_positions(words: Sequence[str]) -> Iterator[int]:
    """The interpreter may stand anywhere, as `env`, `sudo` or `docker run` can come before it."""
    for index, word in enumerate(words):
        program = word.rpartition("/")[2]
        for interpreter in _INTERPRETERS:
            if interpreter.name.fullmatch(program):
                yield from interpreter.code_positions(words, index + 1)
        if option := _COMMAND_OPTIONS.get(program):
            for position in range(index + 1, len(words)):
                if match := option.match(words[position]):
                    value_follows = match[0] == words[position] and position + 1 < len(words)
                    yield position + value_follows
