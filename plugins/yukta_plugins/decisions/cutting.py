"""Shortening a text so that the model sees where."""

from typing import Literal

Keep = Literal["head", "tail", "headTail"]


def cut(text: str, most: int, keep: Keep = "head") -> str:
    """At most *most* characters, of which one is the mark."""
    if len(text) <= most:
        return text
    head = {"head": most - 1, "tail": 0, "headTail": most // 2}[keep]
    return f"{text[:head]}…{text[len(text) - (most - 1 - head) :]}"
