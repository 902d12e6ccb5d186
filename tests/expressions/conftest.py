from datetime import UTC, datetime

import attrs
import pytest

from yukta.expressions import Expression


@attrs.frozen
class Message:
    payload: object
    metadata: dict = attrs.Factory(dict)

    def field(self, name):
        sent = datetime(2024, 3, 30, 23, 30, 5, 250_000, tzinfo=UTC)
        return (self.to_json() | {"timestamp": sent})[name]

    def to_json(self):
        return {
            "id": "m-1",
            "timestamp": "2024-03-30T23:30:05.250Z",
            "failureReason": None,
            "payload": self.payload,
            "metadata": self.metadata,
        }


@pytest.fixture(scope="session")
def message_of():
    return Message


@pytest.fixture
def order():
    payload = {
        "qty": 9,
        "price": 1.5,
        "city": "Zürich",
        "note": None,
        "paid": False,
        "buyer": {"name": "A&B", "size": "XL"},
        "codes": [3, None, "x"],
        "lines": [{"sku": "pen", "n": 2}, {"sku": "ink", "n": 0}, {"sku": "pad", "n": 4}],
    }
    return Message(payload, {"http.status": 201, "lane": "fast"})


@pytest.fixture
def evaluate(order):
    return lambda text, **variables: Expression(text).evaluate(order, variables)
