"""What the compiled languages have in common."""


class Source:
    """Something compiled from text, and compared, shown and copied by that text."""

    __slots__ = ("_text",)

    _text: str

    @property
    def text(self) -> str:
        return self._text

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other._text == self._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._text!r})"

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return type(self), (self._text,)
