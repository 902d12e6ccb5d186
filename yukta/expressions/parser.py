"""Text to syntax tree. Loading this module loads lark and builds the parser."""

import re
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken, v_args

from yukta.expressions import tree
from yukta.expressions.errors import ExpressionSyntaxError, shortened
from yukta.expressions.limits import MAX_INTEGER_BITS
from yukta.expressions.tree import Node

_GRAMMAR = r"""
?start: choice
?choice: either
       | either "?" choice ":" choice -> ternary
       | either "?:" choice           -> elvis
?either: both (_OR both)*
?both: relation (_AND relation)*
?relation: sum (RELATION sum)?
?sum: product (SIGN product)*
?product: power (FACTOR power)*
?power: unary (POWER unary)?
?unary: path
      | (SIGN | NOT) unary -> prefixed
?path: atom step*
?step: DOT NAME                  -> attribute
     | DOT NAME "(" items ")"    -> call
     | INDEX choice "]"          -> index
     | LOOP choice "]"           -> loop
?atom: NUMBER                    -> number
     | STRING                    -> string
     | NAME                      -> word
     | NAME "(" items ")"        -> bare_call
     | "#" NAME                  -> variable
     | "(" choice ")"
     | "{" items "}"             -> list_of
     | "{" ":" "}"               -> map_of
     | "{" entry ("," entry)* "}" -> map_of
items: (choice ("," choice)*)?
entry: choice ":" choice

_OR.2: /\|\||or(?![\w$])/i
_AND.2: /&&|and(?![\w$])/i
RELATION.3: /[=!<>]=|[<>]|(eq|ne|lt|le|gt|ge|matches|between)(?![\w$])/i
SIGN: /[-+]/
FACTOR.2: /[*\/%]|(div|mod)(?![\w$])/i
POWER: "^"
NOT.2: /!|not(?![\w$])/i
LOOP.3: /\??\.\s*[?^$!]\[/
INDEX.3: /(\?\.\s*)?\[/
DOT.2: /\??\./
NUMBER: /0x[0-9a-f]+l?|[0-9]+(l|(\.[0-9]+)?(e[-+]?[0-9]+)?[fd]?)/i
STRING: /'[^']*(''[^']*)*'|"[^"]*(""[^"]*)*"/
NAME: /([^\W\d]|\$)[\w$]*/
%ignore /\s+/
"""

_SYMBOLS = {
    "eq": "==",
    "ne": "!=",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "div": "/",
    "mod": "%",
    "not": "!",
}
_CONSTANTS = {"true": True, "false": False, "null": None}
_BAD_CHARACTERS = {
    "'": "the string is not closed",
    '"': "the string is not closed",
    "=": "assignment is not allowed; compare with ==",
    "@": "bean references are not allowed",
}


def _symbol(token: Token) -> str:
    # Case-blind matching also accepts the dotted and dotless forms of I.
    word = re.sub("[\u0130\u0131]", "i", token).casefold()
    return _SYMBOLS.get(word, word)


def _position(token: Token) -> int:
    return token.start_pos or 0


def _is_safe(token: Token) -> bool:
    return token.startswith("?")


@v_args(inline=True)
class _Builder(Transformer[Token, Node]):
    def ternary(self, test: Node, result: Node | None, otherwise: Node) -> Node:
        if isinstance(otherwise, tree.Choice):
            return tree.Choice(((test, result), *otherwise.arms), otherwise.otherwise)
        return tree.Choice(((test, result),), otherwise)

    def elvis(self, value: Node, otherwise: Node) -> Node:
        return self.ternary(value, None, otherwise)

    def either(self, *operands: Node) -> Node:
        return tree.Logic(True, operands)

    def both(self, *operands: Node) -> Node:
        return tree.Logic(False, operands)

    def relation(self, first: Node, *rest: Any) -> Node:
        return tree.Operation(first, tuple(zip(map(_symbol, rest[::2]), rest[1::2], strict=True)))

    sum = product = power = relation

    def prefixed(self, token: Token, operand: Node) -> Node:
        if token == "-" and isinstance(operand, tree.Literal) and type(operand.value) is int:
            return tree.Literal(-operand.value, _position(token))
        return tree.Unary(_symbol(token), operand)

    def path(self, start: Node, *steps: tree.Step) -> Node:
        if isinstance(start, tree.Path):
            return tree.Path(start.start, start.steps + steps)
        return tree.Path(start, steps)

    def attribute(self, dot: Token, name: Token) -> tree.Step:
        return tree.Property(name.value, _is_safe(dot))

    def call(self, dot: Token, name: Token, arguments: tuple[Node, ...]) -> tree.Step:
        return tree.Call(name.value, arguments, _position(name), _is_safe(dot))

    def index(self, bracket: Token, index: Node) -> tree.Step:
        return tree.Index(index, _is_safe(bracket))

    def loop(self, bracket: Token, body: Node) -> tree.Step:
        return tree.Loop(bracket[-2], body, _is_safe(bracket))

    def number(self, token: Token) -> Node:
        digits = token.lower().removesuffix("l")
        hexadecimal = digits.startswith("0x")
        if not (hexadecimal or digits.isdigit()):
            return tree.Literal(float(digits.rstrip("fd")), _position(token))
        # Python itself refuses to read very long decimals, so length is checked first.
        if len(digits) < MAX_INTEGER_BITS:
            value = int(digits, 16 if hexadecimal else 10)
            if value.bit_length() <= MAX_INTEGER_BITS:
                return tree.Literal(value, _position(token))
        problem = f"the integer is larger than {MAX_INTEGER_BITS:,} bits"
        raise ExpressionSyntaxError(problem, _position(token))

    def string(self, token: Token) -> Node:
        quote = token[0]
        return tree.Literal(token[1:-1].replace(quote * 2, quote), _position(token))

    def word(self, token: Token) -> Node:
        if token.lower() in _CONSTANTS:
            return tree.Literal(_CONSTANTS[token.lower()], _position(token))
        return tree.Path(None, (tree.Property(token.value),))

    def bare_call(self, name: Token, arguments: tuple[Node, ...]) -> Node:
        if name == "T":
            raise ExpressionSyntaxError("type references, T(...), are not allowed", _position(name))
        return tree.Path(None, (tree.Call(name.value, arguments, _position(name)),))

    def variable(self, name: Token) -> Node:
        return tree.Variable(name.value)

    def list_of(self, items: tuple[Node, ...]) -> Node:
        return tree.ListOf(items)

    def map_of(self, *entries: tuple[Node, Node]) -> Node:
        return tree.MapOf(entries)

    def items(self, *nodes: Node) -> tuple[Node, ...]:
        return nodes

    entry = items


_PARSER = Lark(_GRAMMAR, parser="lalr", transformer=_Builder())


def parse(text: str) -> Node:
    try:
        node: Any = _PARSER.parse(text)
    except UnexpectedCharacters as error:
        problem = _BAD_CHARACTERS.get(error.char, f"unexpected {error.char!r}")
        raise ExpressionSyntaxError(problem, error.pos_in_stream or 0) from None
    except UnexpectedToken as error:
        raise _unexpected(error.token, text) from None
    built: Node = node
    return built


def _unexpected(token: Token, text: str) -> ExpressionSyntaxError:
    if token.type == "$END":
        problem = "the expression ends too early" if text.strip() else "the expression is empty"
        return ExpressionSyntaxError(problem, len(text))
    if new := re.search(r"(?i)\bnew\s+\Z", text[: _position(token)]):
        return ExpressionSyntaxError("'new' is not allowed", new.start())
    return ExpressionSyntaxError(f"unexpected {shortened(token.value)!r}", _position(token))
