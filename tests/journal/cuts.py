"""Copies of a store as it stood after each commit: what a crash at that point would leave."""

import contextlib
import sqlite3

import yukta
from yukta_plugins import sql_store

QUICK = {"yukta.execution-log.fsync": False}


def copy_of(database, target):
    with contextlib.ExitStack() as stack:
        source, copy = (
            stack.enter_context(contextlib.closing(sqlite3.connect(path)))
            for path in (database, target)
        )
        copy.execute("PRAGMA synchronous=OFF")
        source.backup(copy)
    return target


class Cuts:
    """A store plugin. `made` lists each copy, with what *observe* returned at that moment."""

    def __init__(self, observe=lambda: None):
        self.observe, self.made = observe, []

    @yukta.hookimpl
    def yukta_store(self, location, settings):
        store = sql_store.yukta_store(location, settings)
        commit = store.commit

        async def commit_and_copy():
            if not store.queue.steps(""):
                return
            await commit()
            self.made.append((copy_of(location, f"{location}.{len(self.made)}"), self.observe()))

        store.commit = commit_and_copy
        return store
