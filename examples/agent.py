"""An agent that answers a question about the files in a folder, under a budget.

    python examples/agent.py docs "What is a lane?" --model NAME [--url http://localhost:11434/v1]

Any OpenAI-compatible server with tools will do. Its key, if it needs one, is in YUKTA_SECRET_MODEL.
"""

import argparse
import functools
import os
import sys
from pathlib import Path

import yukta
from yukta_plugins.agent import Agent
from yukta_plugins.budgets import Budget


def list_pages(*, folder: Path) -> list[str]:
    """The names of the pages."""
    return sorted(path.name for path in folder.glob("*.md"))


def read_page(name: str, *, folder: Path) -> str:
    """The text of one page."""
    if name not in list_pages(folder=folder):  # a model may ask for any path
        raise ValueError("there is no such page")
    return (folder / name).read_text(encoding="utf-8-sig")


def main(folder: Path, question: str, model: str, url: str) -> None:
    librarian = Agent(
        provider="openai",
        model=model,
        base_url=url,
        api_key="decrypted:model" if "YUKTA_SECRET_MODEL" in os.environ else None,
        system="Answer from the pages alone, and name the page.",
        prompt="${payload}",
        tools=[functools.partial(tool, folder=folder) for tool in (list_pages, read_page)],
        budget=Budget(max_tokens=30_000, max_calls=5),
    )
    flow = yukta.Workflow[str]("ask")
    flow.input.then(librarian).output()
    answer = flow.run(question)
    print(answer["content"])
    print(f"({len(answer['toolCalls'])} tool calls, {sum(answer['usage'].values())} tokens)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("question")
    parser.add_argument("--model", required=True)
    parser.add_argument("--url", default="http://localhost:11434/v1")
    try:
        main(**vars(parser.parse_args()))
    except yukta.ExecutionFailed as failed:
        sys.exit(str(failed))
