"""For the tests of workflows, node types and stores. Its pytest fixture is `yukta_harness`."""

from yukta.testing.blocking import Harness, open_harness
from yukta.testing.harness import TrioHarness, open_trio_harness
from yukta.testing.node_contract import check_node_type
from yukta.testing.single_node import NodeRun, run_node
from yukta.testing.store_contract import STORE_CHECKS, check_store

__all__ = [
    "STORE_CHECKS",
    "Harness",
    "NodeRun",
    "TrioHarness",
    "check_node_type",
    "check_store",
    "open_harness",
    "open_trio_harness",
    "run_node",
]
