"""Sort a support ticket with a model, and ask a person when the model is not sure.

    python examples/triage.py "I was charged twice" --model NAME [--url http://localhost:11434/v1]

Any OpenAI-compatible server will do. Its key, if it needs one, is in YUKTA_SECRET_MODEL.
"""

import argparse
import contextlib
import os

import yukta
from yukta_plugins.decisions import Classify

QUEUES = {
    "billing": "Charges, invoices and refunds",
    "bug": "Something does not work",
    "question": "How to do something",
}


def filed(ticket: str, ctx: yukta.Context) -> str:
    metadata = ctx.metadata
    if "signal.decision" in metadata and metadata["signal.decision"] != "approve":
        return f"{metadata['signal.decision']}, chosen by {metadata['signal.by']}"
    guess = metadata["classification"]
    return f"{guess['label']}, with probability {guess['probability']:.2f}"


def triage(model: str, url: str) -> yukta.Workflow[str]:
    key = "decrypted:model" if "YUKTA_SECRET_MODEL" in os.environ else None
    classify = Classify(
        backend="LLM",
        provider="openai",
        model=model,
        base_url=url,
        api_key=key,
        labels=QUEUES,
        min_probability=0.8,
        route_by_label=True,
    )
    flow = yukta.Workflow[str]("triage")
    judged = flow.input.then(classify, engine={"retry": {"maxAttempts": 3}})
    checked = judged.port("uncertain").approval("queue", decisions=list(QUEUES))
    yukta.merge(checked, *map(judged.port, QUEUES)).then(filed).output()
    return flow


def main(ticket: str, model: str, url: str) -> None:
    with yukta.blocking.open_engine(":memory:") as engine:
        run = engine.define("support", triage(model, url)).start("triage", ticket)
        with contextlib.suppress(yukta.Conflict):  # the run has ended, and asked nobody
            approval = run.next_approval()
            choice = input(f"Which of {', '.join(QUEUES)} is {approval.payload!r}? ")
            approval.answer(choice, by="the desk")
        print(run.result())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ticket")
    parser.add_argument("--model", required=True)
    parser.add_argument("--url", default="http://localhost:11434/v1")
    main(**vars(parser.parse_args()))
