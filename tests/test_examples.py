import subprocess
import sys
from pathlib import Path

from tests.cli.commands import Command

EXAMPLES = Path(__file__).parents[1] / "examples"
BILLED = [
    "A-1: 4 x mug, $31.96, parcel PA-1",
    "A-2: 1 x kettle, $34.50, parcel PA-2",
    "A-4: 3 x teapot, $66.00, parcel PA-4",
]


def test_the_demo_bills_good_orders_and_sets_the_bad_one_aside(tmp_path):
    done = Command(tmp_path).run("run", EXAMPLES / "invoices.py", "--json")
    assert done.results["billed"] == BILLED
    [refused] = done.results["refused"]
    assert refused.startswith("not billed: A-3,teapot,two (ValueError")
    assert "book: Attempt 1 failed" in done.stderr


def test_the_demo_is_a_script_too():
    printed = subprocess.check_output([sys.executable, EXAMPLES / "invoices.py"], text=True)
    assert printed.splitlines()[:3] == BILLED


def test_the_greenhouse_waters_its_dry_beds_once_approved(tmp_path):
    done = Command(tmp_path).run("run", EXAMPLES / "greenhouse.json", "--json", stdin="approve\n")
    assert done.results == {
        "watered": [[{"bed": "basil", "litres": 44}, {"bed": "tomato", "litres": 26}]],
        "left": [{"name": "chard", "moisture": 46}],
    }
    assert "warning" not in done.stderr
