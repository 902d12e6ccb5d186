"""The Python workflows that the server loads. Each attempt at an effect adds a line to a ledger.

A message is `{"tag", "item", ...}`, where the tag names the case that started the run.
"""

import json
import os
import random
import threading
import time
from pathlib import Path

import trio

import yukta
from yukta_plugins.waiting import Delay, SubWorkflow

_LEDGER = os.open("ledger", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
_SABOTAGE = os.environ.get("SOAK_SABOTAGE")
_leaked = []


def note(action, message, ctx):
    place = message["tag"], action, message["item"]
    entry = *place, ctx.execution_id, ctx.idempotency_key, ctx.attempt, os.getpid()
    os.write(_LEDGER, json.dumps(entry).encode() + b"\n")
    ctx.log(f"{action} {message['item']}")
    if _SABOTAGE == "leak" and random.random() < 0.03:
        _leaked.append((os.dup(_LEDGER), os.urandom(2_000_000)))
        threading.Thread(target=time.sleep, args=[3600], daemon=True).start()


def adding(action, amount, **options):
    @yukta.node(runtime="trio", **options)
    async def effect(message, ctx):
        note(action, message, ctx)
        await trio.sleep(random.uniform(0, message["pause"]))
        if _SABOTAGE == "hang" and random.random() < 0.01:
            await trio.sleep_forever()
        is_wrong = _SABOTAGE == "wrong" and random.random() < 0.01
        return message | {"value": message["value"] + amount + is_wrong}

    return effect


def undoing(action):
    def undo(done, ctx):
        note(action, done["input"], ctx)
        time.sleep(done["input"]["pause"])

    return undo


def in_thread(message, ctx):
    note("thread", message, ctx)
    time.sleep(random.uniform(0, message["pause"]))
    return message | {"value": message["value"] + 10}


@yukta.node(pure=True)
def double(message):
    return message | {"value": message["value"] * 2}


@yukta.node(pure=True)
def no_thirds(message):
    return message if message["item"] % 3 else yukta.SKIP


@yukta.node(pure=True)
def value(message):
    return message["value"]


@yukta.node(pure=True)
def spread(message):
    for item in range(message["count"]):
        yield message | {"item": item, "value": item}


@yukta.node(runtime="trio")
async def from_cursor(message, ctx):
    for item in range(ctx.state.get("next", 0), message["count"]):
        await trio.sleep(message["pause"] / 2)
        ctx.state["next"] = item + 1
        yield message | {"item": item, "value": item}


def from_start(message):
    for item in range(message["count"]):
        time.sleep(message["pause"] / 2)
        yield message | {"item": item, "value": item}


@yukta.node(attempts=3, backoff=0.3)
def flaky(message, ctx):
    note("flaky", message, ctx)
    if ctx.attempt <= message["item"] % 3:
        raise ConnectionError("planned")
    return ctx.attempt


def fragile(message, ctx):
    """Fails on one item, until the case has made a file with the name of its tag."""
    note("fragile", message, ctx)
    if message["item"] == message["breaks"] and not Path("mended", message["tag"]).exists():
        raise ConnectionError("planned")
    return message["value"]


@yukta.node(pure=True)
def total(pair):
    return pair[0] | {"value": pair[0]["value"] + (pair[1] or 0)}


@yukta.node(pure=True)
def child_results(reply):
    return [reply["status"], reply["results"]]


first, second = adding("first", 1), adding("second", 100)
wide = adding("wide", 1, concurrency=4)

pure = yukta.Workflow("pure")
pure.input.then(spread).then(double).then(no_thirds).then(double, id="again").then(value).output()

effects = yukta.Workflow("effects")
half = effects.input.then(first, id="first").then(double).then(in_thread)
half.then(second, id="second").then(value).output()

cursor = yukta.Workflow("cursor")
cursor.input.then(from_cursor).then(double).then(wide, id="wide").then(value).output()

replayed = yukta.Workflow("replayed")
replayed.input.then(from_start).then(no_thirds).then(first, id="first").then(value).output()

joined = yukta.Workflow("joined")
origin = joined.input.then(from_cursor)
pairs = yukta.join(origin.then(wide, id="wide"), origin.then(no_thirds).then(value, id="side"))
pairs.then(total).then(second, id="second").then(value).output()

retried = yukta.Workflow("retried")
retried.input.then(spread).then(flaky).output()

saga = yukta.Workflow("saga")
reserved = saga.input.then(adding("reserve", 1, undo=undoing("release")), id="reserve")
reserved.then(adding("charge", 10, undo=undoing("refund")), id="charge").then(fragile).output()

broken = yukta.Workflow("broken")
broken.input.then(spread).then(double).then(fragile).output()

parent = yukta.Workflow("parent")
parent.input.then(spread).then(SubWorkflow(workflow_id="effects")).then(child_results).output()

approved = yukta.Workflow("approved")
gate = approved.input.then(spread).approval("boss")
gate.then(first, id="first").then(value).output()
gate.port("rejected").then(value, id="refused").output(id="rejected")

steered = yukta.Workflow("steered")
line = steered.input.then(spread).then(double).then(double, id="again")
line.then(first, id="first").then(value).output()

endless = yukta.Workflow("endless")
delayed = endless.input.then(from_cursor).then(Delay(delay_ms=20))
delayed.then(first, id="first").then(value).output()
