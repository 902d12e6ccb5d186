"""CONTENT_FILTER: keeping or removing parts of a message."""

import re
from collections.abc import Sequence
from typing import Any, Literal

import attrs
from attrs.validators import min_len

from yukta.expressions import EvaluationError, Expression, ExpressionSyntaxError
from yukta.plugin import BadInput, Context, Json, Many, Message, Node, Processor, Site, Traits, doc
from yukta_plugins.routing.fallible import Fallible
from yukta_plugins.transform.objects import MISSING, flattened, get, put, remove, split_path

_NAMES = r"[\w$@.:-]*"
_METADATA_PATH = re.compile(rf"(?:metadata|headers)\.(.*)|#(?:metadata|headers)\.({_NAMES})")
_PAYLOAD_PATH = re.compile(rf"#payload\.({_NAMES})|(?!#)(.*)", re.DOTALL)
_ALWAYS_KEPT = (
    "messageId",
    "traceId",
    "correlationId",
    "timestamp",
    "replyTo",
    "sequenceId",
    "sequenceNumber",
    "sequenceSize",
)


@attrs.frozen(kw_only=True)
class ContentFilter(Fallible):
    """Keeps only some paths of a message, or removes them.

    `a.b` and `#payload.a.b` address the payload, through objects but never into lists.
    `metadata.k` and `headers.k` address metadata, which `INCLUDE` leaves alone unless a path does.
    A list payload gives one message for each item, and a scalar passes as it is.

    In `INCLUDE`, any other path that starts with `#` is an expression. An object that it gives is
    merged into the result, and another value is stored under the expression's text. It replaces
    a scalar payload.
    """

    type_name = "CONTENT_FILTER"
    aliases = ("CONTENT-FILTER",)

    mode: Literal["INCLUDE", "EXCLUDE"] = attrs.field(
        default="INCLUDE", metadata=doc("Keep the paths, or remove them")
    )
    paths: Sequence[str] = attrs.field(
        validator=min_len(1), metadata=doc("In `INCLUDE`, each must exist") | {"kind": "LIST"}
    )
    flatten: bool = attrs.field(
        default=False, metadata=doc("Afterwards, turn nested objects into dotted keys")
    )
    strict_mode: bool = attrs.field(
        default=True, metadata=doc("`false` leaves out a path that is missing or fails")
    )

    def prepare(self, site: Site) -> Node | None:
        if self.error_port == "default":
            site.refuse("errorPort", "cannot be default, which would forward unfiltered messages")
        paths = _Paths()
        for index, path in enumerate(self.paths):
            self._read_path(path, paths, site, f"paths[{index}]")
        return _Filtering(self, paths)

    def _read_path(self, path: str, paths: "_Paths", site: Site, field: str) -> None:
        if match := _METADATA_PATH.fullmatch(path):
            keys = split_path(match[1] or match[2] or "", site, field)
            # A metadata key may itself hold dots, so any leading part can be the key.
            ends = range(len(keys), 0, -1)
            paths.metadata[path] = [(".".join(keys[:end]), *keys[end:]) for end in ends]
        elif match := _PAYLOAD_PATH.fullmatch(path):
            paths.payload[path] = split_path(match[1] or match[2] or "", site, field)
            if path.startswith("payload."):
                site.warn(field, f"means a field named payload; did you mean '#{path}'?")
            if "[" in path or "*" in path:
                site.warn(field, "is read as plain names: a path has no indexes or wildcards")
        elif self.mode == "EXCLUDE":
            site.refuse(field, "EXCLUDE cannot remove an expression; give a path such as a.b")
        else:
            try:
                paths.expressions.append(Expression(path))
            except ExpressionSyntaxError as error:
                site.refuse(field, str(error))


@attrs.frozen
class _Paths:
    """Keys, by the path as it was written."""

    payload: dict[str, tuple[str, ...]] = attrs.field(factory=dict)
    metadata: dict[str, list[tuple[str, ...]]] = attrs.field(factory=dict)
    expressions: list[Expression] = attrs.field(factory=list)


@attrs.frozen
class _Filtering(Processor):
    config: ContentFilter
    paths: _Paths

    def traits(self) -> Traits:
        return Traits(ports=self.config.with_error_port("default"), pure=True)

    def process(self, message: Message, ctx: Context) -> Any:
        try:
            metadata = self._metadata(message.metadata) if self.paths.metadata else None
            payload = self._payload(message.payload, message)
        except BadInput as error:
            return self.config.failed(message, error)
        if isinstance(message.payload, list):
            return Many([message.replace(item, metadata=metadata) for item in payload])
        return message.replace(payload, metadata=metadata)

    def _payload(self, value: Json, message: Message) -> Json:
        if isinstance(value, list):
            return [self._payload(item, message) for item in value]
        if self.config.mode == "INCLUDE":
            value = self._included(value, message)
        elif isinstance(value, dict):
            value = value.copy()
            for keys in self.paths.payload.values():
                remove(value, keys)
        return flattened(value) if self.config.flatten and isinstance(value, dict) else value

    def _included(self, value: Json, message: Message) -> Json:
        computed = self._computed(message.replace(value)) if self.paths.expressions else {}
        if not isinstance(value, dict):
            if self.paths.expressions:
                # The scalar must not pass in place of an expression that was meant to hide it.
                return next(reversed(computed.values()), None)
            return value
        kept: dict[str, Json] = {}
        for path, keys in self.paths.payload.items():
            if (found := get(value, keys)) is MISSING:
                self._missing(path)
            else:
                put(kept, keys, found)
        for text, result in computed.items():
            kept |= result if isinstance(result, dict) else {text: result}
        return kept

    def _computed(self, message: Message) -> dict[str, Json]:
        results = {}
        for expression in self.paths.expressions:
            try:
                result = expression.evaluate(message)
            except EvaluationError:
                if not self.config.is_lenient:
                    raise
                continue
            if result is None:
                self._missing(expression.text)
            else:
                results[expression.text] = result
        return results

    def _metadata(self, metadata: dict[str, Json]) -> dict[str, Json]:
        if self.config.mode == "EXCLUDE":
            kept = metadata.copy()
            for readings in self.paths.metadata.values():
                for keys in readings:
                    remove(kept, keys)
            return kept
        kept = {key: metadata[key] for key in _ALWAYS_KEPT if key in metadata}
        for path, readings in self.paths.metadata.items():
            for keys in readings:
                if (found := get(metadata, keys)) is not MISSING:
                    put(kept, keys, found)
                    break
            else:
                self._missing(path)
        return kept

    def _missing(self, path: str) -> None:
        if not self.config.is_lenient:
            raise BadInput(f"Mandatory path missing: {path}")
