"""Putting a function in the place of a node."""

from collections.abc import Callable, Collection

from yukta.definition.functions import name_of, options_of
from yukta.errors import Invalid
from yukta.nodes import ANY_PORT, DEFAULT_PORT, ERROR_PORT, Role
from yukta.values import Json


def put_fake(
    workflow: Json, node: Json, fake: Callable[..., object], roles: dict[str, Role]
) -> str:
    """Change *workflow*, and return the id to bind *fake* to.

    The node keeps its edges, retries and timeouts. It loses its undo, which would be the real one.
    """
    id, role = node["nodeId"], roles.get(node["type"])
    if role is Role.TRIGGER:
        raise Invalid(f"{id!r} is a trigger, which has no fake; start the run with its payload")
    if role is Role.TERMINAL:
        node = _insert_before_terminal(workflow, node)
    policy = (node.get("config") or {}).get("engine")
    policy = dict(policy) if isinstance(policy, dict) else {}
    policy.pop("compensate", None)
    wired = (
        e.get("sourcePort") for e in workflow.get("edges") or () if e["source"] == node["nodeId"]
    )
    ports = _named(dict.fromkeys((*wired, *options_of(fake).ports)))
    config = {"function": name_of(fake), "ports": ports, "engine": policy | options_of(fake).policy}
    node |= {"type": "PYTHON", "config": config}
    return str(node["nodeId"])


def _named(ports: Collection[str | None]) -> list[str]:
    return [port for port in ports if port and port not in (DEFAULT_PORT, ERROR_PORT, ANY_PORT)]


def _insert_before_terminal(workflow: Json, terminal: Json) -> Json:
    id, stand_in = terminal["nodeId"], {"nodeId": f"{terminal['nodeId']}.fake"}
    for edge in workflow["edges"]:
        edge["target"] = stand_in["nodeId"] if edge["target"] == id else edge["target"]
    workflow["edges"].append({"source": stand_in["nodeId"], "target": id})
    workflow["nodes"].append(stand_in)
    terminal |= {"type": "RESULT_TERMINAL", "config": {}}
    return stand_in
