"""Drawing a workflow as an SVG image, which needs no script, style sheet or network.

A notebook does not tell an image its theme. So all text lies on boxes with a colour of their own,
and lines are a grey that shows on light and on dark.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from html import escape
from statistics import fmean

from rich.cells import cell_len, set_cell_size

from yukta.definition.layers import Slot, arrange
from yukta.nodes import DEFAULT_PORT, ERROR_PORT

_MARGIN, _BOX_HEIGHT, _ROW_HEIGHT, _TAB_HEIGHT, _ARROW = 12, 42, 90, 14, 7
_NAME_SIZE, _SMALL_SIZE, _CELL_WIDTH, _MOST_CELLS = 13, 10, 0.61, 28
_INK, _FAINT_INK, _LINE, _ERROR_LINE, _MARK = "#1f2328", "#4d5560", "#7d8590", "#e5534b", "#2f81f7"
_INNER_FILL, _END_FILL, _TAB_FILL = "#f3f5f8", "#d9ebff", "#fff4cc"

Edge = tuple[str, str | None, str]  # source, port, target


def to_svg(
    title: str, types: Mapping[str, str], edges: Sequence[Edge], marked: Collection[str] = ()
) -> str:
    """*types* are by node id, each node after its parents. Those in *marked* stand out."""
    ports: dict[str, dict[str, list[int]]] = {id: {} for id in types}  # each with its edges
    for index, (source, port, _) in enumerate(edges):
        ports[source].setdefault(port or DEFAULT_PORT, []).append(index)
    numbers = {id: number for number, id in enumerate(types)}
    slots, routes = arrange(
        [_box_width(id, type_name, ports[id]) for id, type_name in types.items()],
        [(numbers[source], numbers[target]) for source, _, target in edges],
    )
    boxes = dict(zip(types, slots, strict=True))
    paths = [[*route, boxes[edge[2]]] for route, edge in zip(routes, edges, strict=True)]
    lines, shapes, drawn = list[str](), list[str](), set[tuple[Slot, str]]()
    for id, box in boxes.items():
        is_end = box.row == 0 or types[id].endswith("TERMINAL")
        shapes.append(_box(box, id, types[id], is_end, id in marked))
        towards = {port: fmean(paths[i][0].x for i in some) for port, some in ports[id].items()}
        for port, x in _outlets(box, sorted(towards, key=towards.__getitem__)):
            y = _top(box) + _BOX_HEIGHT
            if port != DEFAULT_PORT:
                shapes.append(_tab(port, x, y))
                y += _TAB_HEIGHT - 4
            lines += (_line(x, y, paths[index], port, drawn) for index in ports[id][port])
    everything = (*slots, *(slot for slot, _ in drawn))
    width = round(max(slot.x + slot.width / 2 for slot in everything)) + 2 * _MARGIN
    height = max(map(_top, slots)) + _BOX_HEIGHT + 2 * _MARGIN
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{width}" height="{height}"'
        f' viewBox="{-_MARGIN} {-_MARGIN} {width} {height}" text-anchor="middle"'
        ' font-family="Menlo, Consolas, DejaVu Sans Mono, monospace">'
        f"<title>{escape(_printable(title))}</title>{''.join(lines)}{''.join(shapes)}</svg>"
    )


def _printable(text: str) -> str:
    """XML has no way to write most control characters."""
    return "".join(each if each.isprintable() else "\ufffd" for each in str(text))


def _shortened(text: str) -> str:
    text = _printable(text)
    return text if cell_len(text) <= _MOST_CELLS else set_cell_size(text, _MOST_CELLS - 1) + "…"


def _text_width(text: str, size: int) -> float:
    return cell_len(_shortened(text)) * size * _CELL_WIDTH


def _text(text: str, x: float, y: float, size: int, colour: str) -> str:
    place = f'x="{x:.1f}" y="{y}" font-size="{size}" fill="{colour}"'
    return f"<text {place}>{escape(_shortened(text))}</text>"


def _top(slot: Slot) -> int:
    return slot.row * _ROW_HEIGHT


def _outlet_width(port: str) -> float:
    return 16 if port == DEFAULT_PORT else _text_width(port, _SMALL_SIZE) + 14


def _box_width(id: str, type_name: str, ports: Collection[str]) -> float:
    texts = _text_width(id, _NAME_SIZE), _text_width(type_name, _SMALL_SIZE)
    return max(*texts, sum(map(_outlet_width, ports))) + 24


def _outlets(box: Slot, ports: Sequence[str]) -> Iterator[tuple[str, float]]:
    """Side by side on the box's lower edge."""
    left = box.x - sum(map(_outlet_width, ports)) / 2
    for port in ports:
        yield port, left + _outlet_width(port) / 2
        left += _outlet_width(port)


def _box(box: Slot, id: str, type_name: str, is_end: bool, is_marked: bool) -> str:
    top, (fill, radius) = _top(box), (_END_FILL, 16) if is_end else (_INNER_FILL, 5)
    stroke = f'stroke="{_MARK}" stroke-width="3"' if is_marked else f'stroke="{_LINE}"'
    return (
        f"<g><title>{escape(_printable(id))}</title>"
        f'<rect x="{box.x - box.width / 2:.1f}" y="{top}" width="{box.width:.1f}"'
        f' height="{_BOX_HEIGHT}" rx="{radius}" fill="{fill}" {stroke}/>'
        f"{_text(id, box.x, top + 18, _NAME_SIZE, _INK)}"
        f"{_text(type_name, box.x, top + 32, _SMALL_SIZE, _FAINT_INK)}</g>"
    )


def _colour(port: str) -> str:
    return _ERROR_LINE if port == ERROR_PORT else _LINE


def _tab(port: str, x: float, y: float) -> str:
    width = _outlet_width(port) - 4
    return (
        f'<rect x="{x - width / 2:.1f}" y="{y - 4}" width="{width:.1f}" height="{_TAB_HEIGHT}"'
        f' rx="7" fill="{_TAB_FILL}" stroke="{_colour(port)}"/>'
        f"{_text(port, x, y + 6, _SMALL_SIZE, _INK)}"
    )


def _line(x: float, y: float, path: list[Slot], port: str, drawn: set[tuple[Slot, str]]) -> str:
    """Through the lanes of *path* to its box, or until it meets a line that is already *drawn*."""
    colour, steps, head = _colour(port), [f"M{x:.1f} {y}"], ""
    for slot in path:
        is_box = slot is path[-1]
        end = _top(slot) - _ARROW * is_box
        middle = (y + end) / 2
        steps.append(f"C{x:.1f} {middle} {slot.x:.1f} {middle} {slot.x:.1f} {end}")
        if (slot, colour) in drawn:
            break
        drawn.add((slot, colour))
        x, y = slot.x, end + _BOX_HEIGHT
        if is_box:
            head = f'<polygon points="{x - 4:.1f},{end} {x + 4:.1f},{end} {x:.1f},{end + _ARROW}"'
            head += f' fill="{colour}"/>'
        else:
            steps.append(f"V{y}")
    dashes = ' stroke-dasharray="5 3"' * (port == ERROR_PORT)
    pen = f'fill="none" stroke="{colour}" stroke-width="1.5"{dashes}'
    return f'<path d="{"".join(steps)}" {pen}/>{head}'
