"""Declaring a tool. Its arguments, their schema and their checks come from its signature.

`call` is the request. `session`, `run` and `node` are looked up by the arguments `sessionId`,
`executionId` and `nodeId`. Any other parameter is an argument, under its name in camelCase.
"""

import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, get_type_hints

import attrs
import msgspec

from yukta.plugin import Json
from yukta_http.access import Caller, Role
from yukta_http.binding import find_run
from yukta_http.bodies import checked
from yukta_http.call import Call
from yukta_http.changing import make_change
from yukta_http.envelope import Refusal
from yukta_http.records.requests import Request
from yukta_http.routing import Handler

_IDS_OF = {
    "call": (),
    "session": ("session_id",),
    "run": ("session_id", "execution_id"),
    "node": ("session_id", "execution_id", "node_id"),
}


def about(description: str) -> msgspec.Meta:
    """For `Annotated`: what the model is told of an argument."""
    return msgspec.Meta(description=description)


Cursor = Annotated[str, about("The nextCursor of the previous reply")]


@attrs.frozen(slots=False)
class Tool:
    handler: Callable[..., Awaitable[Any]]
    role: Role
    open_to_all: bool = False
    """Whether a key that is limited to sessions may call it without naming one."""
    destroys: bool = False

    @property
    def changes(self) -> bool:
        return self.role > Role.VIEWER

    @functools.cached_property
    def _parameters(self) -> dict[str, inspect.Parameter]:
        return dict(inspect.signature(self.handler).parameters)

    @functools.cached_property
    def _record(self) -> type[msgspec.Struct]:
        hints, fields = get_type_hints(self.handler, include_extras=True), dict[str, Any]()
        for name, parameter in self._parameters.items():
            if name in _IDS_OF:
                fields |= {id: (id, str) for id in _IDS_OF[name]}
            elif parameter.default is parameter.empty:
                fields[name] = name, hints[name]
            else:
                fields[name] = name, hints[name], parameter.default
        return msgspec.defstruct("Arguments", fields.values(), bases=(Request,), kw_only=True)

    @property
    def schema(self) -> Json:
        schema = msgspec.json.schema(self._record)
        return _plain(schema, schema.pop("$defs"))

    def authorise(self, caller: Caller, arguments: dict[str, Any]) -> None:
        caller.require(self.role)
        if not self.open_to_all:
            named = arguments.get("sessionId")
            is_named = isinstance(named, str) and "session_id" in self._record.__struct_fields__
            caller.require_session(named if is_named else None)

    async def call(self, call: Call, arguments: dict[str, Any]) -> Any:
        # Models fill an option that they leave open with null.
        given = {name: value for name, value in arguments.items() if value is not None}
        values = msgspec.structs.asdict(checked(given, self._record))
        values["call"], wanted = call, self._parameters
        if "session" in wanted:
            values["session"] = await call.engine.session(values["session_id"])
        if "run" in wanted or "node" in wanted:
            values["run"] = await find_run(call, values["session_id"], values["execution_id"])
        if "node" in wanted:
            values["node"] = values["run"].node(values["node_id"])
        work = functools.partial(self.handler, **{name: values[name] for name in wanted})
        return await (make_change(call, work, stored=True, waits=False) if self.changes else work())


class Tools(dict[str, Tool]):
    def __call__(self, role: Role, **options: bool) -> Callable[[Handler], Handler]:
        """Declare the decorated function as the tool of its name."""

        def declare(handler: Handler) -> Handler:
            self[handler.__name__] = Tool(handler, role, **options)
            return handler

        return declare


def needed(value: str | None, name: str, action: str) -> str:
    if value is None:
        raise Refusal(400, f"The action {action} needs the argument {name}")
    return value


def _plain(schema: Json, definitions: Json) -> Json:
    """Without references and nullable unions, which some models' APIs refuse."""
    rest = {k: v for k, v in schema.items() if k not in ("$ref", "anyOf", "title")}
    if "$ref" in schema:
        return _plain(definitions[schema["$ref"].rpartition("/")[2]] | rest, definitions)
    if "anyOf" in schema:
        [kind] = (each for each in schema["anyOf"] if each != {"type": "null"})
        return _plain(kind | rest, definitions)
    if "enum" in rest:
        rest["type"] = "string"
    if rest.get("default", ...) is None:
        del rest["default"]
    for key in ("items", "additionalProperties"):
        if isinstance(rest.get(key), dict):
            rest[key] = _plain(rest[key], definitions)
    if "properties" in rest:
        rest["properties"] = {k: _plain(v, definitions) for k, v in rest["properties"].items()}
    return rest
