"""For the tests of workflows, node types and stores. Its pytest fixture is `yukta_harness`."""

from yukta.testing.blocking import Harness, open_harness
from yukta.testing.harness import TrioHarness, open_trio_harness
from yukta.testing.single_node import NodeRun, run_node

__all__ = ["Harness", "NodeRun", "TrioHarness", "open_harness", "open_trio_harness", "run_node"]
