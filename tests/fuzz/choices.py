"""A fuzzer's bytes as choices, so that a small change to them is a small change of input."""

import re

_RULE = re.compile(r"<(\w+)>")
_DEEPEST = 12
# Digits and spaces that only Unicode knows, letters whose case changes their length, half a pair.
ODD = [
    *"\0\n\r\t \\'\"{}[]()$#.,-/*?|^~@%&:;=!<>09",
    *"\xa0\xb2\xdf\u0130\u0663\u2028\ufeff\ud800😀",
]
_REPEATS = (2, 3, 50, 101, 400, 1200, 5000, 30_000)


class Choices:
    """Once the bytes are used up, every choice is the first."""

    def __init__(self, data):
        self._bytes = iter(data)

    def below(self, limit):
        number = next(self._bytes, 0)
        return (number if limit <= 256 else number << 8 | next(self._bytes, 0)) % limit

    def one_in(self, count):
        return self.below(count) == count - 1

    def pick(self, options):
        return options[self.below(len(options))]

    def some(self, make, most=3):
        return [make() for _ in range(self.below(most + 1))]

    def rest(self):
        return bytes(self._bytes)

    def expand(self, grammar, rule, depth=0):
        """The first form of each rule must lead to an end."""
        form = self.pick(grammar[rule]) if depth < _DEEPEST else grammar[rule][0]

        def inner(match):
            known = match[1] in grammar
            return self.expand(grammar, match[1], depth + 1) if known else match[0]

        return _RULE.sub(inner, form)

    def text(self, grammar, rule):
        """Mostly a sentence of the grammar, at times a damaged one, and at times any text."""
        if self.one_in(32):
            return bytes(self.below(256) for _ in range(self.below(64))).decode(errors="replace")
        damages = self.below(3) + 1 if self.one_in(3) else 0
        text = self.expand(grammar, rule)
        for _ in range(damages):
            text = self.damaged(text)[:120_000]
        return text

    def damaged(self, text):
        start = self.below(len(text) + 1)
        end = start + self.below(12)
        before, part, after = text[:start], text[start:end], text[end:]
        match self.below(5):
            case 0:
                return before + after
            case 1:
                return before + self.pick(ODD) + part + after
            case 2:
                return before + self.pick(ODD) + after
            case 3:
                return before + part * self.pick(_REPEATS) + after
        times, cut = self.pick(_REPEATS[:6]), self.below(len(after) + 1)
        return before + part * times + after[:cut] + after[cut : cut + 12] * times + after[cut:]
