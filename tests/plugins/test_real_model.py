"""LLM_CALL against a real OpenAI-compatible server, if one is named. For example:

llama-server -m SmolLM2-135M-Instruct.gguf --port 8099
YUKTA_TEST_MODEL_URL=http://127.0.0.1:8099/v1 pytest -s tests/plugins/test_real_model.py
"""

import os

import pytest

from tests.helpers import chain, node, results
from tests.plugins.single_node import failure

URL = os.environ.get("YUKTA_TEST_MODEL_URL")


@pytest.mark.skipif(not URL, reason="YUKTA_TEST_MODEL_URL names no server")
async def test_a_real_model_answers_and_is_counted_and_cut(engine):
    def ask(**config):
        model = os.environ.get("YUKTA_TEST_MODEL", "SmolLM2-135M-Instruct")
        access = {"provider": "openai-compatible", "model": model, "baseUrl": URL}
        return node("ask", "LLM_CALL", prompt="${payload}", temperature=0, **access, **config)

    priced = ask(maxTokens=200, prices={"input": 1e6, "output": 2e6}, budget={"maxTokens": 1000})
    [reply] = await results(engine, chain(priced), "What is the capital of France?")
    print(reply)
    usage = reply["usage"]
    assert "Paris" in reply["content"]
    assert min(usage.values()) > 0
    assert reply["cost"] == usage["inputTokens"] + 2 * usage["outputTokens"]

    assert "cut off" in await failure(engine, ask(maxTokens=3), "Tell me a long story.")
    cutting = ask(maxTokens=3, onOverflow="truncate")
    [cut] = await results(engine, chain(cutting), "Tell me a long story.")
    print(cut)
    assert (cut["truncated"], cut["usage"]["outputTokens"]) == (True, 3)
