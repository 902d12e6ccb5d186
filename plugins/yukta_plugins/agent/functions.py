"""A Python function as a model's tool: its signature is the schema, and its docstring the guide."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Any, Self

import attrs
import msgspec

from yukta import Context, Invalid
from yukta.plugin import BadInput, Json, Message, Node, Site

_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")  # what the providers take
_DEFINITIONS = "#/$defs/{name}"


@attrs.frozen
class FunctionTool:
    description: Json
    """As a model is offered it."""
    _node: Node

    @classmethod
    def of(cls, name: str, function: Callable[..., Any], site: Site) -> Self:
        """Raises `Invalid`."""
        if not _TOOL_NAME.fullmatch(name):
            raise Invalid(f"a tool's name has 1 to 64 letters, digits, '_' and '-'; got {name!r}")
        signature = _Signature(name, function, site)
        node = site.with_function(signature.taking_one_object()).bound_function()
        assert node is not None
        guide = inspect.getdoc(getattr(function, "func", function)) or ""
        return cls({"name": name, "description": guide, "inputSchema": signature.schema()}, node)

    async def call(self, ctx: Context, message: Message, arguments: Json, number: int) -> Json:
        """Each *number* has an idempotency key of its own."""
        [output], _ = await ctx.call(self._node, message.replace(arguments), round=number)
        return output.value.payload["result"]


class _Signature:
    def __init__(self, name: str, function: Callable[..., Any], site: Site) -> None:
        self._name, self._function = name, function
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise Invalid(f"the tool {name} is a generator; return a list instead")
        try:
            parameters = inspect.signature(function, eval_str=True).parameters.values()
        except (NameError, ValueError) as error:
            raise Invalid(f"cannot read the parameters of the tool {name}: {error}") from None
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
            raise Invalid(f"a model names each argument, so the tool {name} needs named parameters")
        self._required = [key for key, each in self._open.items() if each.default is each.empty]
        self._readers = {key: site.codec.reader(p.annotation) for key, p in self._open.items()}

    def schema(self) -> Json:
        annotations = [each.annotation for each in self._open.values()]
        shared: Json = {}

        def of_pydantic(model: Any) -> Json:
            if not hasattr(model, "model_json_schema"):
                raise Invalid(f"the tool {self._name} takes a {model!r}, which has no JSON form")
            schema = model.model_json_schema()
            shared.update(schema.pop("$defs", {}))
            return schema

        schemas, parts = msgspec.json.schema_components(
            annotations, schema_hook=of_pydantic, ref_template=_DEFINITIONS
        )
        schema = {"type": "object", "properties": dict(zip(self._open, schemas, strict=True))}
        schema |= {"required": self._required}
        return schema | ({"$defs": parts | shared} if parts or shared else {})

    def _keywords(self, arguments: dict[str, Json], ctx: Context) -> dict[str, Any]:
        if unknown := arguments.keys() - self._open.keys():
            raise BadInput(f"there is no parameter {min(unknown)!r:.80}")
        if missing := [name for name in self._required if name not in arguments]:
            raise BadInput(f"the argument {missing[0]!r} is required")
        keywords: dict[str, Any] = dict.fromkeys(self._contexts, ctx)
        for name, value in arguments.items():
            try:
                [keywords[name]] = self._readers[name]([value])
            except BadInput as error:
                raise BadInput(f"the argument {name!r} is wrong: {error}") from None
        return keywords

    def taking_one_object(self) -> Callable[..., Any]:
        """A node function of the same kind, which so runs in a thread or on the right loop."""
        function = self._function

        def plain(arguments: dict[str, Any], ctx: Context) -> Any:
            return {"result": function(**self._keywords(arguments, ctx))}

        async def awaiting(arguments: dict[str, Any], ctx: Context) -> Any:
            return {"result": await function(**self._keywords(arguments, ctx))}

        is_async = any(map(inspect.iscoroutinefunction, (function, inspect.unwrap(function))))
        adapter: Any = awaiting if is_async else plain
        # With the options of `@yukta.node`, such as `runtime`, but not the wrapped signature.
        vars(adapter).update(getattr(getattr(function, "func", function), "__dict__", {}))
        vars(adapter).update(getattr(function, "__dict__", {}))
        vars(adapter).pop("__wrapped__", None)
        result: Callable[..., Any] = adapter
        return result


def _is_context(parameter: inspect.Parameter) -> bool:
    unannotated = parameter.annotation is parameter.empty
    return parameter.annotation is Context or (unannotated and parameter.name == "ctx")
