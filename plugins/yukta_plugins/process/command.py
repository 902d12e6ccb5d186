"""From a command with placeholders to a program's arguments, with message data kept as text."""

import shlex
from collections.abc import Sequence

import attrs

from yukta.expressions import Interpolated, text_form
from yukta.plugin import BadInput, Context, Site
from yukta_plugins.process.permissions import ProcessSettings
from yukta_plugins.process.scripts import code_positions

_DATA_AS_CODE = (
    "puts message data into a script, where it would run as code; pass it as an argument, as in"
    ' ["sh", "-c", "echo \\"$1\\"", "sh", "${payload.x}"], or in `env`'
)
_SHELL_OPERATORS = frozenset((";", "&", "&&", "|", "||"))


@attrs.frozen
class Command:
    elements: Sequence[Interpolated]
    use_shell: bool
    settings: ProcessSettings

    @property
    def name(self) -> str:
        """What errors call it. It holds no message data."""
        return "/bin/sh" if self.use_shell else text_form(self.elements[0].value)

    def check(self, site: Site) -> None:
        settings, written = self.settings, [text_form(each.value) for each in self.elements]
        for index, element in enumerate(self.elements):
            if element.value is None or "\0" in written[index]:
                site.refuse(f"command[{index}]", "must be text, without a NUL character")
        if not written[0]:
            site.refuse("command[0]", "must name a program")
        elif self.use_shell:
            if not settings.allows_any:
                needs = "yukta.process.allow-any, and an empty yukta.process.allowed-commands"
                site.refuse("useShell", f"can run any program, so it needs {needs}")
            for index in self._values_in_quotes(written):
                site.refuse(f"command[{index}]", "is quoted for you; remove the quotes around it")
        elif not settings.allows(written[0]) and (
            self.elements[0].is_constant or not settings.allowed_commands
        ):
            site.refuse("command[0]", settings.refusal(self.name))
        for index in self._data_as_code(written):
            site.refuse(f"command[{index}]", _DATA_AS_CODE)

    def resolve(self, ctx: Context) -> tuple[list[str], dict[str, str]]:
        """The program with its arguments, and the variables that they need."""
        texts = []
        for index, element in enumerate(self.elements):
            if (text := element.resolve_text(ctx)) is None:
                raise BadInput(f"command[{index}], {element.value}, resolved to nothing")
            texts.append(text)
        # A placeholder may have become a shell's name, or its `-c`.
        for index in self._data_as_code(texts):
            raise BadInput(f"command[{index}] {_DATA_AS_CODE}")
        if not self.use_shell:
            if not self.settings.allows(texts[0]):
                raise BadInput(f"the value of {self.settings.refusal(self.name)}")
            return texts, {}
        # The shell never parses a variable's value, whatever the text around it does to quoting.
        variables = {}
        for index, element in enumerate(self.elements):
            if not element.is_constant:
                name = f"YUKTA_ARGUMENT_{index}"
                variables[name], texts[index] = texts[index], f'"${name}"'
        return ["/bin/sh", "-c", " ".join(texts)], variables

    def _values_in_quotes(self, written: list[str]) -> list[int]:
        script, found = "", []
        for index, element in enumerate(self.elements):
            if element.is_constant:
                script += f"{written[index]} "
                continue
            try:
                shlex.split(script, comments=True)
            except ValueError:
                found.append(index)
        return found

    def _data_as_code(self, texts: list[str]) -> list[int]:
        """The elements that read the message and would be run as code."""
        if not any(element.uses_message for element in self.elements):
            return []
        words, owners = [], []
        for index, (element, text) in enumerate(zip(self.elements, texts, strict=True)):
            split = _shell_words(text) if self.use_shell and element.is_constant else [text]
            words += split
            owners += [index] * len(split)
        positions = set(code_positions(words))
        if self.use_shell:
            evaluating = False
            for position, word in enumerate(words):
                if self.elements[owners[position]].is_constant:
                    evaluating = word == "eval" or (evaluating and word not in _SHELL_OPERATORS)
                elif evaluating:
                    positions.add(position)
        return sorted({owners[at] for at in positions if self.elements[owners[at]].uses_message})


def _shell_words(text: str) -> list[str]:
    lexer = shlex.shlex(text, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:  # a quote that a later element closes
        return text.split()
