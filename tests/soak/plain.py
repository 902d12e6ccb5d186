"""The JSON workflows that the server loads."""

from tests.helpers import chain, node, session


def _mapper(id, **mapping):
    return node(id, "MAPPER", mode="PROJECTION", mapping=mapping)


SESSION = session(
    chain(
        node("split", "SPLITTER", itemsPath="payload.items"),
        _mapper("square", n="payload * payload"),
        _mapper("shift", n="payload.n + 1"),
        node("odd", "FILTER", condition="payload.n % 2 == 1"),
        node("batch", "AGGREGATE", size=4, output="LIST"),
        id="batches",
    ),
    # A count that a crash repeated would end above 2.
    chain(
        _mapper("key", key="payload.tag"),
        node("once", "KV_STORE", op="incr"),
        node("wait", "DELAY", delayMs=700),
        _mapper("same-key", key="payload.key"),
        node("twice", "KV_STORE", op="incr"),
        node("wait-again", "DELAY", delayMs=100),
        node("take", "KV_STORE", op="delete"),
        id="counter",
    ),
    chain(node("child", "SUB_WORKFLOW", workflowId="counter"), id="caller"),
    id="plain",
)
