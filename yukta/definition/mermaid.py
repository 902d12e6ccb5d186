"""Drawing a workflow as a Mermaid flowchart."""

import re

from yukta.definition.records import WorkflowDefinition
from yukta.nodes import DEFAULT_PORT, ERROR_PORT


def to_mermaid(workflow: WorkflowDefinition) -> str:
    names = {node.node_id: f"n{index}" for index, node in enumerate(workflow.nodes)}
    sources = {edge.source for edge in workflow.edges}
    targets = {edge.target for edge in workflow.edges}
    lines = ["flowchart TD"]
    for node in workflow.nodes:
        label = f'"{_text(node.node_id)}<br/><small>{_text(node.type)}</small>"'
        is_inner = node.node_id in sources and node.node_id in targets
        lines.append(f"    {names[node.node_id]}" + (f"[{label}]" if is_inner else f"([{label}])"))
    for edge in workflow.edges:
        arrow = "-.->" if edge.source_port == ERROR_PORT else "-->"
        if edge.source_port and edge.source_port != DEFAULT_PORT:
            arrow += f'|"{_text(edge.source_port)}"|'
        lines.append(f"    {names[edge.source]} {arrow} {names[edge.target]}")
    return "\n".join(lines) + "\n"


def _text(text: str) -> str:
    # Entity codes keep quotes, markup and Markdown from being read as syntax.
    return re.sub(r"[^\w .:/-]", lambda match: f"#{ord(match[0])};", text)
