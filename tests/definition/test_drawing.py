"""A workflow draws itself in a notebook."""

import random
import re
from itertools import combinations
from xml.etree import ElementTree

import pytest

import yukta


def drawing(shown):
    return ElementTree.fromstring(shown._repr_svg_().encode())


def boxes(svg):
    """The left, top, right and bottom of each node, by id."""
    found = {}
    for group in svg.findall("{*}g"):
        x, y, width, height = (float(group[1].get(key)) for key in ("x", "y", "width", "height"))
        found[group.findtext("{*}title")] = x, y, x + width, y + height
    return found


def random_flow(size, seed, most_parents):
    chance, flow = random.Random(seed), yukta.Workflow("random")
    steps = [flow.input]
    for number in range(1, size):
        earlier = chance.sample(steps, min(len(steps), chance.randint(1, most_parents)))
        parents = [chance.choice([s, s, s.errors, s.port("late")]) for s in earlier]
        if size > 100:  # a deep graph has the longest edges
            parents.append(steps[-1])
        steps.append(yukta.merge(*parents).then(str, id=f"n{number}" * chance.randint(1, 4)))
    return flow


@pytest.mark.parametrize(
    ("size", "seed", "parents"), [(1, 0, 1), (12, 1, 3), (40, 2, 2), (500, 3, 4)]
)
def test_boxes_lie_apart_within_the_image_and_edges_run_down(size, seed, parents):
    flow = random_flow(size, seed, parents)
    svg, edges = drawing(flow), flow.to_json().get("edges", [])
    placed = boxes(svg)
    assert len(placed) == size
    assert len(svg.findall("{*}path")) == len(edges)
    assert all(placed[edge["source"]][3] < placed[edge["target"]][1] for edge in edges)
    assert all(
        a[1] != b[1] or a[2] < b[0] or b[2] < a[0] for a, b in combinations(placed.values(), 2)
    )
    left, top, width, height = map(float, svg.get("viewBox").split())
    for box in placed.values():
        assert left < box[0] < box[2] < left + width
        assert top <= box[1] < box[3] < top + height
    assert len(flow._repr_svg_()) < 2000 * size


def test_a_long_edge_passes_beside_the_boxes_on_its_way():
    flow = yukta.Workflow("flow")
    yukta.merge(flow.input, flow.input.then(str)).output()
    svg = drawing(flow)
    [lane] = re.findall(r"([\d.]+) \d+V", "".join(p.get("d") for p in svg.findall("{*}path")))
    left, _, right, _ = boxes(svg)["str"]
    assert not left <= float(lane) <= right


def test_branches_do_not_cross_whatever_order_they_were_written_in():
    flow = yukta.Workflow("flow")
    a, b = flow.input.then(str, id="a"), flow.input.then(str, id="b")
    b.output("after b")
    a.output("after a")
    placed = boxes(drawing(flow))
    assert (placed["a"] < placed["b"]) == (placed["after a"] < placed["after b"])


def test_names_stay_text():
    name = '<script>"&é</script>'
    flow = yukta.Workflow(f"{name}\0")
    flow.input.then(str, id=name).port("]]><a>\x1b").output("\ud800" + "x" * 300)
    svg = drawing(flow)
    tags = {element.tag.partition("}")[2] for element in svg.iter()}
    assert tags == {"svg", "title", "g", "rect", "text", "path", "polygon"}
    texts = {text.text for text in svg.findall(".//{*}text")}
    assert texts >= {name, "]]><a>\ufffd", "\ufffd" + "x" * 26 + "…"}


def test_a_step_draws_its_workflow_with_itself_marked():
    flow = yukta.Workflow("flow")
    step = flow.input.then(str)
    step.then(len)
    svg = drawing(step)
    assert boxes(svg) == boxes(drawing(flow))
    assert [group[0].text for group in svg.findall("{*}g") if group[1].get("stroke-width")] == [
        "str"
    ]
