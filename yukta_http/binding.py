"""Filling a handler's parameters from a request, by its signature.

`call`, `body`, `session`, `run` and `node` are known by name. Any other parameter is a part of the
path, a header if it is annotated so, or else a query parameter, under its name in camelCase.
"""

import inspect
import re
import types
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints
from urllib.parse import parse_qsl

import attrs

import yukta
from yukta_http.bodies import read_body
from yukta_http.call import Call
from yukta_http.envelope import Refusal
from yukta_http.routing import Reach, Route

_BOOLEANS = dict.fromkeys(("true", "on", "yes", "1"), True)
_BOOLEANS |= dict.fromkeys(("false", "off", "no", "0"), False)
_OWN_NAMES = ("call", "body", "session", "run", "node", "return")


@attrs.frozen
class Header:
    name: str


@attrs.frozen
class Named:
    """A query parameter whose name cannot be that of a Python parameter."""

    name: str


@attrs.frozen
class Parameter:
    python_name: str
    name: str
    place: Literal["path", "query", "header"]
    kind: Any
    default: Any

    @property
    def required(self) -> bool:
        return self.default is inspect.Parameter.empty

    def read(self, text: str | None) -> Any:
        # Clients send an option that they leave open as an empty value.
        if text is None or not (text or (self.required and self.kind is str)):
            if self.required:
                raise Refusal(400, f"The query parameter '{self.name}' is required")
            return self.default
        parse: Callable[[str], Any]
        if get_origin(self.kind) is Literal:
            options = {option.lower(): option for option in get_args(self.kind)}
            parse, wanted = lambda text: options[text.lower()], ", ".join(options.values())
        else:
            parse, wanted = _PARSERS[self.kind]
        try:
            return parse(text)
        except (ValueError, LookupError, OverflowError):
            raise Refusal(400, f"'{self.name}' takes {wanted}; got {text!r:.80}") from None


def _whole_number(text: str) -> int:
    if not re.fullmatch(r" *[+-]?[0-9]{1,18} *", text):
        raise ValueError
    return int(text)


def _time(text: str) -> datetime:
    # The + of an offset arrives as a space unless the client has encoded it.
    return datetime.fromisoformat(re.sub(r"(T\S+) ", r"\1+", text[:64])).astimezone()


_PARSERS: dict[Any, tuple[Callable[[str], Any], str]] = {
    str: (str, "text"),
    int: (_whole_number, "a whole number"),
    bool: (lambda text: _BOOLEANS[text.lower()], "true or false"),
    datetime: (_time, "a time such as 2030-01-05T09:30:00Z"),
}


def path_names(route: Route) -> list[str]:
    return re.findall(r"\{(\w+)", route.path)


def query_of(call: Call) -> list[tuple[str, str]]:
    return parse_qsl(call.query.decode(errors="replace"), keep_blank_values=True)


class Binding:
    def __init__(self, route: Route) -> None:
        self._route = route
        self.hints = get_type_hints(route.handler, include_extras=True)
        signature = inspect.signature(route.handler).parameters
        self.parameters: list[Parameter] = []
        self._groups: dict[str, tuple[type, list[Parameter]]] = {}
        self._single: list[Parameter] = []
        for name, hint in self.hints.items():
            if name in _OWN_NAMES:
                continue
            if attrs.has(hint):  # several query parameters that go together
                found = [self._parameter(f.name, f.type, f.default) for f in attrs.fields(hint)]
                self._groups[name] = hint, found
            else:
                found = [self._parameter(name, hint, signature[name].default)]
                self._single += found
            self.parameters += found
        self._has_query = any(each.place == "query" for each in self.parameters)

    def _parameter(self, python_name: str, hint: Any, default: Any) -> Parameter:
        name = re.sub(r"_(\w)", lambda match: match[1].upper(), python_name)
        place: Any = "path" if name in path_names(self._route) else "query"
        if get_origin(hint) is Annotated:
            hint, marker = get_args(hint)
            name, place = marker.name, "header" if isinstance(marker, Header) else place
        if get_origin(hint) in (Union, types.UnionType):
            hint = get_args(hint)[0]
        return Parameter(python_name, name, place, hint, default)

    async def arguments(self, call: Call, path: dict[str, str]) -> dict[str, Any]:
        """Refuses a caller who may not come here, before it says anything about the request."""
        hints, run = self.hints, await self._authorise(call, path)
        given = {"path": path, "query": dict(query_of(call)) if self._has_query else {}}

        def read(parameters: list[Parameter]) -> dict[str, Any]:
            return {
                each.python_name: each.read(
                    call.headers.get(each.name.lower())
                    if each.place == "header"
                    else given[each.place].get(each.name)
                )
                for each in parameters
            }

        arguments = read(self._single)
        for name, (group, parameters) in self._groups.items():
            arguments[name] = group(**read(parameters))
        if "call" in hints:
            arguments["call"] = call
        if "body" in hints:
            arguments["body"] = read_body(call, hints["body"])
        if "session" in hints:
            arguments["session"] = await call.engine.session(path["sessionId"])
        if run is not None and "run" in hints:
            arguments["run"] = run
        if run is not None and "node" in hints:
            arguments["node"] = run.node(path["nodeId"])
        return arguments

    async def _authorise(self, call: Call, path: dict[str, str]) -> yukta.Execution | None:
        caller, route = call.caller, self._route
        session_id, execution_id = path.get("sessionId"), path.get("executionId")
        caller.require(route.role)
        if route.role and route.reach is Reach.PATH and (session_id or not execution_id):
            caller.require_session(session_id)
        return None if execution_id is None else await find_run(call, session_id, execution_id)


async def find_run(call: Call, session_id: str | None, execution_id: str) -> yukta.Execution:
    """A run that the caller may see, and that is of the session if one is named."""
    try:
        run = await call.engine.execution(execution_id)
    except yukta.NotFound:
        call.caller.require_session(session_id)  # so that it looks like a run of another session
        raise
    if session_id not in (None, run.session_id):
        raise yukta.NotFound(f"Execution not found: {execution_id}")
    call.caller.require_session(run.session_id)
    return run
