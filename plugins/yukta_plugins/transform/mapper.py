"""MAPPER: a new payload from expressions or templates."""

import math
from collections.abc import Callable
from typing import Literal, TypeAlias

import attrs

from yukta.expressions import EvaluationError, Expression, Interpolated, Template
from yukta.plugin import Context, Json, Message, Node, Processor, Site, Traits, doc
from yukta_plugins.transform.envelope import TTL, check_envelope, envelope_fields
from yukta_plugins.transform.objects import interpolated_values, put, split_path

_Build: TypeAlias = Callable[[Message], Json]


@attrs.frozen
class _Expressions:
    mapping: dict[str, Expression]


@attrs.frozen
class _Templates:
    mapping: dict[str, Template]


@attrs.frozen
class _OneTemplate:
    mapping: Template


@attrs.frozen(kw_only=True)
class Mapper(Processor):
    """Builds a new payload. Every field reads the input message, so none can use another."""

    type_name = "MAPPER"

    mode: Literal["PROJECTION", "TEMPLATE", "SCRIPT"] = attrs.field(
        metadata=doc("Expressions, or Handlebars templates. `SCRIPT` is not available")
    )
    mapping: Json = attrs.field(
        metadata=doc(
            "`{target: expression}` or `{target: template}`; dotted targets nest. A constant"
            " needs quotes, as in `\"'new'\"`. One template alone gives text"
        )
        | {"kind": "MAP"}
    )
    drop_original: bool = attrs.field(
        default=True,
        metadata=doc(
            "`false` writes the targets over a copy of the input, which becomes"
            ' `{"value": ...}` if it is not an object'
        ),
    )
    strict_mode: bool = attrs.field(
        default=True,
        metadata=doc('`false` skips a target that is null or fails; one template gives `""`'),
    )
    envelope: dict[str, Interpolated] = attrs.field(
        factory=dict,
        converter=interpolated_values,
        metadata=doc(
            "Sets `priority`, `formatIndicator`, `replyTo` and `correlationId`. `ttlMs` sets"
            " `expiration` to that long from now, in epoch milliseconds"
        ),
    )

    def prepare(self, site: Site) -> Node | None:
        check_envelope(self.envelope, site.within("envelope"))
        build = self._compile(site)
        return None if build is None else _Mapping(build, self.envelope)

    def _compile(self, site: Site) -> _Build | None:
        data = {"mapping": self.mapping}
        if self.mode == "SCRIPT":
            site.refuse(
                "mode", "SCRIPT is not available; use PROJECTION, TEMPLATE or a Python function"
            )
            return None
        if self.mode == "TEMPLATE" and isinstance(self.mapping, str):
            one = site.read(_OneTemplate, data)
            return self._text_builder(one.mapping) if one else None
        targets = self.mapping if isinstance(self.mapping, dict) else ()
        paths = [split_path(target, site, f"mapping[{target}]") for target in targets]
        sources: list[_Build]
        if self.mode == "TEMPLATE":
            if (templates := site.read(_Templates, data)) is None:
                return None
            sources = [template.render for template in templates.mapping.values()]
        else:
            if (expressions := site.read(_Expressions, data)) is None:
                return None
            sources = [expression.evaluate for expression in expressions.mapping.values()]
        return self._object_builder(list(zip(paths, sources, strict=True)))

    def _text_builder(self, template: Template) -> _Build:
        def render_or_empty(message: Message) -> str:
            try:
                return template.render(message)
            except EvaluationError:
                return ""

        return template.render if self.strict_mode else render_or_empty

    def _object_builder(self, fields: list[tuple[tuple[str, ...], _Build]]) -> _Build:
        strict, keeps_original = self.strict_mode, not self.drop_original

        def build(message: Message) -> dict[str, Json]:
            result: dict[str, Json] = {}
            if keeps_original:
                payload = message.payload
                result = payload.copy() if isinstance(payload, dict) else {"value": payload}
            for keys, source in fields:
                try:
                    value = source(message)
                except EvaluationError:
                    if strict:
                        raise
                    continue
                if not strict and (value is None or _is_not_finite(value)):
                    continue
                if len(keys) == 1:
                    result[keys[0]] = value
                else:
                    put(result, keys, value)
            return result

        return build


def _is_not_finite(value: Json) -> bool:
    """Dividing a float by zero is no evaluation error, but its result has no JSON form."""
    return type(value) is float and not math.isfinite(value)


@attrs.frozen
class _Mapping(Processor):
    build: _Build
    envelope: dict[str, Interpolated]

    def traits(self) -> Traits:
        reads_clock = TTL in self.envelope
        return Traits(pure=not reads_clock, quick=reads_clock)

    def process(self, message: Message, ctx: Context) -> Json:
        if not self.envelope:
            return self.build(message)
        return message.replace(self.build(message), **envelope_fields(self.envelope, ctx))
