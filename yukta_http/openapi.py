"""The OpenAPI document, made from the routes and the records that their handlers use."""

import functools
import inspect
import types
from collections import Counter
from http import HTTPStatus
from importlib.metadata import version
from typing import Any, Union, get_args, get_origin

import msgspec

from yukta_http.binding import Binding, path_names
from yukta_http.envelope import Envelope, ErrorEnvelope
from yukta_http.routing import Bare, Document, Events, Finished, Page, Route

_JSON, _REFERENCE = "application/json", "#/components/schemas/{name}"
_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "apiKey": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
}
_NEXT_CURSOR = {
    "description": "The next page's `cursor`, if there is more",
    "schema": {"type": "string"},
}

Schema = dict[str, Any]


@functools.lru_cache(maxsize=4)
def describe(routes: tuple[Route, ...]) -> dict[str, Any]:
    writer, paths = _Writer(), dict[str, dict[str, Any]]()
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = writer.operation(route)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Yukta", "version": version("yukta")},
        "paths": paths,
        "components": {"schemas": writer.fill_in(), "securitySchemes": _SCHEMES},
    }


def _options(annotation: Any) -> tuple[Any, ...]:
    is_union = get_origin(annotation) in (Union, types.UnionType)
    return get_args(annotation) if is_union else (annotation,)


class _Writer:
    def __init__(self) -> None:
        self._wanted: list[tuple[Any, Schema]] = []
        self._uses = Counter[str]()

    def _schema(self, annotation: Any, **known: Any) -> Schema:
        """To be filled in at the end, since records that share a part must be made together."""
        self._wanted.append((annotation, known))
        return known

    def fill_in(self) -> Schema:
        annotations = [annotation for annotation, _ in self._wanted]
        schemas, components = msgspec.json.schema_components(annotations, ref_template=_REFERENCE)
        for (_, waiting), schema in zip(self._wanted, schemas, strict=True):
            waiting |= schema
        return components

    def operation(self, route: Route) -> Schema:
        binding, name = Binding(route), route.handler.__name__
        self._uses[name] += 1
        role = f"Needs the role {route.role.name}." if route.role else "Needs no key."
        operation: Schema = {
            "operationId": name if self._uses[name] == 1 else f"{name}_{self._uses[name]}",
            "tags": ["Deprecated" if route.alias_of else route.tag],
            "summary": inspect.getdoc(route.handler),
            "description": role + (f" Use `{route.alias_of}`." if route.alias_of else ""),
            "deprecated": route.alias_of is not None,
            "security": [{scheme: []} for scheme in _SCHEMES] if route.role else [],
            "parameters": self._parameters(route, binding),
            "responses": self._successes(route, binding) | self._failures(route, binding),
        }
        if "body" in binding.hints:
            record, *optional = _options(binding.hints["body"])
            content = {_JSON: {"schema": self._schema(record)}}
            operation["requestBody"] = {"required": not optional, "content": content}
        elif route.method == "POST" and not route.role:  # a webhook takes whatever it is sent
            operation["requestBody"] = {"content": {"text/plain": {"schema": self._schema(str)}}}
        return operation

    def _parameters(self, route: Route, binding: Binding) -> list[Schema]:
        described = [
            {"name": name, "in": "path", "required": True, "schema": self._schema(str, minLength=1)}
            for name in path_names(route)
        ]
        for each in binding.parameters:
            if each.place != "path" and each.name != "Accept":  # OpenAPI forbids that one
                usual = (
                    {} if each.required or each.default in (None, "") else {"default": each.default}
                )
                schema = self._schema(each.kind, **usual)
                place = {"name": each.name, "in": each.place, "required": each.required}
                described.append(place | {"schema": schema})
        return described

    def _enveloped(self, data: Any) -> Schema:
        if data is types.NoneType:
            return {_JSON: {"schema": self._schema(Envelope)}}
        with_data = {"required": ["data"], "properties": {"data": self._schema(data)}}
        return {_JSON: {"schema": {"allOf": [self._schema(Envelope), with_data]}}}

    def _successes(self, route: Route, binding: Binding) -> Schema:
        responses: Schema = {}
        for outcome in _options(binding.hints["return"]):
            kind, inner = get_origin(outcome) or outcome, (*get_args(outcome), None)[0]
            status = 200 if kind is Finished else route.status
            response = responses.setdefault(str(status), {"description": HTTPStatus(status).phrase})
            if status == 204:
                continue
            content = response.setdefault("content", {})
            if kind is Page:
                content |= self._enveloped(types.GenericAlias(list, (inner,)))
                response["headers"] = {"X-Next-Cursor": _NEXT_CURSOR}
            elif kind is Bare:
                content[_JSON] = {"schema": self._schema(inner)}
            elif kind is Events:
                content["text/event-stream"] = {"schema": self._event(inner)}
            elif kind is Document:
                content["*/*"] = {}
            else:
                content |= self._enveloped(inner if kind is Finished else outcome)
        return responses

    def _event(self, item: Any) -> Schema:
        data: Schema = {"type": "string"}
        if item is not str:
            data |= {"contentMediaType": _JSON, "contentSchema": self._schema(item)}
        return {"type": "object", "properties": {"id": {"type": "string"}, "data": data}}

    def _failures(self, route: Route, binding: Binding) -> Schema:
        changes, streams = route.method != "GET", "Events" in str(binding.hints["return"])
        applies = {
            400: True,
            401: bool(route.role) or route.starts,
            403: True,
            404: "{" in route.path or changes,
            409: changes,
            413: changes,
            415: "body" in binding.hints,
            429: route.starts or streams,
            503: True,
        }
        failures = {
            str(status): {
                "description": HTTPStatus(status).phrase,
                "content": {_JSON: {"schema": self._schema(ErrorEnvelope)}},
            }
            for status in applies
            if applies[status]
        }
        if route.actuator == "health":  # whose own reply says that it is down
            failures["503"]["content"] = self._successes(route, binding)["200"]["content"]
        return failures
