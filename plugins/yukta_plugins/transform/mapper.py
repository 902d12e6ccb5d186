"""MAPPER: a new payload from expressions, templates or a script."""

import math
from collections.abc import Callable
from typing import Literal, TypeAlias

import attrs

from yukta.expressions import EvaluationError, Expression, Interpolated, Template
from yukta.plugin import Context, Json, Message, Node, Processor, Site, Traits, doc
from yukta_plugins.transform.envelope import TTL, check_envelope, envelope_fields
from yukta_plugins.transform.objects import interpolated_values, put, split_path
from yukta_plugins.transform.script import Script, ScriptFailed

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
    """Builds a new payload. Every field reads the input message, so none can use another.

    A script is JavaScript whose last expression is the result, so an object needs parentheses. It
    sees copies of `payload`, `metadata` and `message`, and `console` writes to the run's log. It
    reaches nothing else, and keeps nothing from one message to the next. An integer beyond 2^53
    arrives as a `BigInt`, and a `BigInt` leaves as an exact integer. In the result, `undefined` is
    null, a `Date` is ISO text, a `Set` is a list and a `Map` an object; NaN, an infinity or a
    function is an error. A promise as the result is awaited.
    """

    type_name = "MAPPER"

    mode: Literal["PROJECTION", "TEMPLATE", "SCRIPT"] = attrs.field(
        metadata=doc("Expressions, Handlebars templates, or JavaScript")
    )
    mapping: Json = attrs.field(
        metadata=doc(
            "`{target: expression}` or `{target: template}`; dotted targets nest. A constant"
            " needs quotes, as in `\"'new'\"`. One template alone gives text. Or a script"
        )
        | {"kind": "MAP"}
    )
    drop_original: bool = attrs.field(
        default=True,
        metadata=doc(
            "`false` writes the targets over a copy of the input, which becomes"
            ' `{"value": ...}` if it is not an object. Of a script, only an object is written'
        ),
    )
    strict_mode: bool = attrs.field(
        default=True,
        metadata=doc(
            '`false` skips a target that is null or fails. One template that fails gives `""`,'
            " and a script `{}`, or the input if that is kept"
        ),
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
        if self.mode == "SCRIPT":
            script = Script.at(site, "mapping", self.mapping)
            return None if script is None else _Scripted(script, self)
        build = self._compile(site)
        return None if build is None else _Mapping(build, self.envelope)

    def _compile(self, site: Site) -> _Build | None:
        data = {"mapping": self.mapping}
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
            result = _as_object(message.payload) if keeps_original else {}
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


def _as_object(payload: Json) -> dict[str, Json]:
    return payload.copy() if isinstance(payload, dict) else {"value": payload}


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


@attrs.frozen
class _Scripted(Processor):
    script: Script
    config: Mapper

    def traits(self) -> Traits:
        return Traits(idle_timeout=None)  # the script has its own limit

    async def process(self, message: Message, ctx: Context) -> Message:
        return message.replace(
            await self._payload(message, ctx), **envelope_fields(self.config.envelope, ctx)
        )

    async def _payload(self, message: Message, ctx: Context) -> Json:
        try:
            value = await self.script.run(message, ctx)
        except ScriptFailed as error:
            if self.config.strict_mode:
                raise
            ctx.log(f"The script failed, and strictMode is off: {error}", "WARN")
            return {} if self.config.drop_original else message.payload
        if self.config.drop_original:
            return value
        return _as_object(message.payload) | value if isinstance(value, dict) else message.payload
