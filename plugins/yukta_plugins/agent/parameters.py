"""A function's parameters as a model's arguments: their schema, and their conversion."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Annotated, Any, get_origin

import msgspec

from yukta import Context, Invalid
from yukta.plugin import BadInput, Json, Site

_DEFINITIONS = "#/$defs/{name}"


class Parameters:
    def __init__(self, tool: str, function: Callable[..., Any], site: Site) -> None:
        """Raises `Invalid`."""
        self._tool, self._codec = tool, site.codec
        try:
            parameters = inspect.signature(function, eval_str=True).parameters.values()
        except (NameError, ValueError) as error:
            raise Invalid(f"cannot read the parameters of the tool {tool}: {error}") from None
        # What `functools.partial` has bound is the author's choice, and not the model's.
        bound = function.keywords if isinstance(function, functools.partial) else {}
        self._contexts = [each.name for each in parameters if _is_context(each)]
        self._open = {
            each.name: each.replace(annotation=Any) if each.annotation is each.empty else each
            for each in parameters
            if each.name not in (*bound, *self._contexts)
        }
        if any(
            p.kind not in (p.KEYWORD_ONLY, p.POSITIONAL_OR_KEYWORD) for p in self._open.values()
        ):
            raise Invalid(f"a model names each argument, so the tool {tool} needs named parameters")
        self._fields = {key: _Field(p) for key, p in self._open.items() if _has_field(p)}
        self._readers = {
            key: site.codec.reader(each.annotation)
            for key, each in self._open.items()
            if key not in self._fields
        }
        self._required = [
            key
            for key, each in self._open.items()
            if (self._fields[key].required if key in self._fields else each.default is each.empty)
        ]

    def schema(self) -> Json:
        shared: Json = {}

        def of_pydantic(model: Any) -> Json:
            if not hasattr(model, "model_json_schema"):
                raise Invalid(f"the tool {self._tool} takes a {model!r}, which has no JSON form")
            schema = model.model_json_schema()
            shared.update(schema.pop("$defs", {}))
            return schema

        schemas, parts = msgspec.json.schema_components(
            [self._open[key].annotation for key in self._readers],
            schema_hook=of_pydantic,
            ref_template=_DEFINITIONS,
        )
        found = dict(zip(self._readers, schemas, strict=True))
        for key, field in self._fields.items():
            found[key] = field.schema
            shared |= field.definitions
        properties = {key: self._notes(each) | found[key] for key, each in self._open.items()}
        schema = {"type": "object", "properties": properties, "required": self._required}
        return schema | ({"$defs": parts | shared} if parts or shared else {})

    def _notes(self, parameter: inspect.Parameter) -> dict[str, Json]:
        texts = [each for each in _marks(parameter) if isinstance(each, str)]
        notes: dict[str, Json] = {"description": " ".join(texts)} if texts else {}
        if parameter.default is not parameter.empty and parameter.name not in self._fields:
            with contextlib.suppress(BadInput):  # such as a sentinel
                notes["default"] = self._codec.seal(parameter.default)
        return notes

    def keywords(self, arguments: dict[str, Json], ctx: Context) -> dict[str, Any]:
        """Raises `BadInput`, in words for the model."""
        if unknown := arguments.keys() - self._open.keys():
            raise BadInput(f"there is no parameter {min(unknown)!r:.80}")
        if missing := [name for name in self._required if name not in arguments]:
            raise BadInput(f"the argument {missing[0]!r} is required")
        keywords: dict[str, Any] = dict.fromkeys(self._contexts, ctx)
        for name in self._open:
            try:
                if name in self._fields:
                    keywords[name] = self._fields[name].value_in(arguments)
                elif name in arguments:
                    [keywords[name]] = self._readers[name]([arguments[name]])
            except BadInput as error:
                raise BadInput(f"the argument {name!r} is wrong: {error}") from None
        return keywords


class _Field:
    """A parameter with a `pydantic.Field`, whose default and limits are left to pydantic."""

    def __init__(self, parameter: inspect.Parameter) -> None:
        self._name, self._pydantic = parameter.name, sys.modules["pydantic"]
        default = ... if parameter.default is parameter.empty else parameter.default
        self._model = self._pydantic.create_model("Argument", value=(parameter.annotation, default))
        whole = self._model.model_json_schema()
        [(self._alias, self.schema)] = whole["properties"].items()
        self.schema.pop("title", None)
        self.definitions, self.required = whole.get("$defs", {}), "required" in whole

    def value_in(self, arguments: dict[str, Json]) -> Any:
        given = {self._alias: arguments[self._name]} if self._name in arguments else {}
        try:
            return self._model.model_validate_json(msgspec.json.encode(given)).value
        except self._pydantic.ValidationError as error:
            raise BadInput("; ".join(each["msg"] for each in error.errors())) from None


def _marks(parameter: inspect.Parameter) -> tuple[Any, ...]:
    annotation = parameter.annotation
    return annotation.__metadata__ if get_origin(annotation) is Annotated else ()


def _has_field(parameter: inspect.Parameter) -> bool:
    fields = sys.modules.get("pydantic.fields")  # whoever uses it has imported it
    return fields is not None and any(
        isinstance(each, fields.FieldInfo) for each in (parameter.default, *_marks(parameter))
    )


def _is_context(parameter: inspect.Parameter) -> bool:
    unannotated = parameter.annotation is parameter.empty
    return parameter.annotation is Context or (unannotated and parameter.name == "ctx")
