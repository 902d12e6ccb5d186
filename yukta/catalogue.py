"""Descriptions of node types, derived from their classes."""

import inspect
import types
from typing import Any, Literal, Union, get_args, get_origin

import attrs

from yukta.expressions import Expression, Interpolated
from yukta.nodes import Node, Role
from yukta.records import default_of, fields_by_key, write_record
from yukta.values import Json

_KINDS: dict[Any, str] = {
    bool: "BOOLEAN",
    int: "NUMBER",
    float: "NUMBER",
    list: "LIST",
    tuple: "LIST",
    dict: "MAP",
    Expression: "EXPRESSION",
    Literal: "ENUM",
}


@attrs.frozen
class ConfigField:
    name: str
    type: str
    required: bool
    default: Json
    options: tuple[str, ...]
    takes_placeholders: bool
    description: str


@attrs.frozen
class NodeType:
    type: str
    role: Role
    description: str
    config_schema: tuple[ConfigField, ...]
    ports: tuple[str, ...]
    """Those that it offers unless its config says otherwise."""
    aliases: tuple[str, ...] = ()
    """Older names, which workflows may still use."""


def usual_ports(node_type: type[Node]) -> tuple[str, ...]:
    if node_type.role is Role.TERMINAL:
        return ()
    try:
        return tuple(node_type().traits().ports)
    except Exception:  # it needs a config before it can say
        return node_type.usual_ports


def describe_type(node_type: type[Node]) -> NodeType:
    schema = tuple(_describe(key, field) for key, field in fields_by_key(node_type).items())
    description = inspect.cleandoc(node_type.__doc__ or "")
    return NodeType(
        node_type.type_name,
        node_type.role,
        description,
        schema,
        usual_ports(node_type),
        tuple(node_type.aliases),
    )


def _describe(key: str, field: "attrs.Attribute[Any]") -> ConfigField:
    annotation: Any = field.type
    if get_origin(annotation) in (Union, types.UnionType):
        annotation = get_args(annotation)[0]
    origin = get_origin(annotation) or annotation
    required = field.default is attrs.NOTHING
    return ConfigField(
        key,
        field.metadata.get("kind")
        or ("MAP" if attrs.has(origin) else _KINDS.get(origin, "STRING")),
        required,
        None if required else write_record(default_of(field)),
        get_args(annotation) if origin is Literal else (),
        Interpolated in (annotation, *get_args(annotation)),
        field.metadata.get("doc", ""),
    )
