"""A workflow as boxes and lines, which the engine places."""

from statistics import fmean

from yukta import Engine, Layout
from yukta.plugin import Json
from yukta_http.records.drawings import Box, Drawing, Line

_BOX_WIDTH, _PORT_WIDTH, _MARGIN = 208, 80, 12


def draw(engine: Engine, workflow: Json, layout: Layout) -> Drawing:
    """*workflow* may have problems, as long as it could be read."""
    written = {node["nodeId"]: node["type"] for node in reversed(workflow["nodes"])}
    ids = layout.order or list(reversed(written))
    # Each port with the numbers of its edges. An edge may name a port that is not offered.
    ports = {id: {port: list[int]() for port in layout.ports.get(id, ())} for id in ids}
    for number, (source, _, port) in enumerate(layout.edges):
        ports[source].setdefault(port, []).append(number)
    widths = {id: max(_BOX_WIDTH, _PORT_WIDTH * len(ports[id])) for id in ids}
    places, lanes = layout.places({id: width + _MARGIN for id, width in widths.items()})
    headings = [
        (route[0] if route else places[target])[1]
        for route, (_, target, _) in zip(lanes, layout.edges, strict=True)
    ]
    roles = {each.type: each.role for each in engine.catalogue()}

    def box(id: str) -> Box:
        (row, x), role = places[id], roles.get(layout.types.get(id, ""))
        towards = {
            port: fmean([headings[number] for number in numbers] or [x])
            for port, numbers in ports[id].items()
        }
        uncrossed = sorted(towards, key=towards.__getitem__)
        return Box(id, written[id], role, row, round(x), widths[id], uncrossed)

    lines = [
        Line(*edge, [(row, round(x)) for row, x in route])
        for edge, route in zip(layout.edges, lanes, strict=True)
    ]
    return Drawing([box(id) for id in ids], lines)
