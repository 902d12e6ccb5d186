"""Writes nodes.md, settings.md and routes.md from the code that they describe: `make docs`."""

import inspect
import json
import sys
from collections.abc import Iterable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import attrs
import trio

import yukta
from yukta.catalogue import ConfigField, NodeType
from yukta.idle_settings import IDLE_GROUPS
from yukta.nodes import Role
from yukta.records import default_of, fields_by_key
from yukta.registry import Registry
from yukta_http.routes import ROUTES

NOTICE = "<!-- Written by `make docs`. Edit the classes, or docs/generate.py. -->"

NODES_INTRODUCTION = """\
# Node types

The keys go in a node's `config`. In Python they are the snake_case fields of the type's class.
`$` marks a key that takes `${...}` placeholders; see [expressions](expressions.md)."""

SETTINGS_INTRODUCTION = """\
# Settings

A setting has a dotted key. `yukta` takes each from the first of these that has it:

| Source | Example |
|---|---|
| An argument | `--yukta.stop.drain-timeout=5s` or `-Dyukta.stop.drain-timeout=5s` |
| The environment: upper case, with `_` for `.` and `-` | `YUKTA_STOP_DRAIN_TIMEOUT=5s` |
| The UTF-8 properties file that `--config` names | `yukta.stop.drain-timeout=5s` |

`open_engine` uses only the settings that it is given: a mapping of keys, or
`yukta.Settings.load(arguments, config)`, which reads the three sources above.

```python
import trio
import yukta


async def main():
    settings = {"yukta.stop.drain-timeout": "5s"}
    async with yukta.open_engine(":memory:", settings=settings) as engine:
        print(await engine.sessions())


trio.run(main)
```

A bad value stops the start. So does an unknown `yukta.*` key, unless it is in the environment.

A duration is written `500ms`, `30s`, `10m`, `2h`, `7d` or `PT1H`. Text without a unit counts
milliseconds; a Python number counts seconds. A list has commas between its items (not counting
those in brackets), or a key for each item:
`a.b[0]`, or `A_B_0` in the environment. Indexes have no gaps, and it comes whole from one source.
A key that ends in `.*` or `[*]` stands for any number of keys.

## Keys"""


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        escaped = (" ".join(cell.replace("|", "\\|").split()) for cell in cells)
        return f"| {' | '.join(escaped)} |"

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


def default_text(value: Any) -> str:
    if value is attrs.NOTHING:
        return "required"
    if value in (None, "", (), [], {}):
        return ""
    if isinstance(value, timedelta):
        whole_days = value and not value % timedelta(days=1)
        return f"`{value.days}d`" if whole_days else f"`{value.total_seconds():.10g}s`"
    if isinstance(value, tuple):
        return f"`{','.join(map(str, value))}`"
    return f"`{value if isinstance(value, str | Path) else json.dumps(value)}`"


def config_row(field: ConfigField) -> list[str]:
    kind = ", ".join(f"`{option}`" for option in field.options) or field.type.lower()
    default = default_text(attrs.NOTHING if field.required else field.default)
    placeholders = "`$`" if field.takes_placeholders else ""
    return [f"`{field.name}`", kind, default, placeholders, field.description]


async def catalogue() -> list[NodeType]:
    async with yukta.open_engine(":memory:") as engine:
        return engine.catalogue()


def nodes_page() -> list[str]:
    node_types = trio.run(catalogue)
    index, sections = [], []
    for role in Role:
        members = [each for each in node_types if each.role is role]
        links = (f"[{each.type}](#{each.type.lower()})" for each in members)
        index.append([role.capitalize(), ", ".join(links)])
        sections.append(f"## {role.capitalize()}s")
        for each in members:
            sections += [f"### {each.type}", each.description]
            if each.config_schema:
                header = ["Key", "Kind", "Default", "`$`", "Meaning"]
                sections.append(table(header, map(config_row, each.config_schema)))
    return [NODES_INTRODUCTION, table(["Role", "Types"], index), *sections]


def settings_page() -> list[str]:
    rows, idle = [], dict[str, list[str]]()
    for group in Registry().setting_groups():
        for key, field in fields_by_key(group).items():
            meaning, variable = field.metadata.get("doc", ""), field.metadata.get("variable")
            name = f"`{key}`" + (f", or `{variable}`" if variable else "")
            if group in IDLE_GROUPS:
                idle.setdefault(meaning, []).append(name)
            else:
                rows.append([name, default_text(default_of(field)), meaning])
    return [
        SETTINGS_INTRODUCTION,
        table(["Key", "Default", "Meaning"], sorted(rows)),
        "## Other keys of the Java Yukta\n\nOne line at the start names those that are set.",
        table(["Meaning", "Keys"], ([meaning, ", ".join(keys)] for meaning, keys in idle.items())),
    ]


def routes_page() -> list[str]:
    rows: dict[str, list[list[str]]] = {}
    for route in ROUTES:
        does = f"As `{route.alias_of}`" if route.alias_of else inspect.getdoc(route.handler) or ""
        row = [f"`{route.method} {route.path}`", route.role.name.lower(), does.removesuffix(".")]
        rows.setdefault("Deprecated" if route.alias_of else route.tag, []).append(row)
    sections = (f"## {tag}\n\n{table(['Route', 'Role', 'Does'], rows[tag])}" for tag in rows)
    return ["# Routes\n\nSee also [what they share](http-api.md).", *sections]


def main(folder: Path) -> None:
    registry = Registry()
    registry.node_types(), registry.setting_groups()
    if failures := registry.failures:
        sys.exit(f"the pages would be incomplete: {'; '.join(failures)}")
    pages = {"nodes.md": nodes_page(), "settings.md": settings_page(), "routes.md": routes_page()}
    for name, parts in pages.items():
        (folder / name).write_text("\n\n".join([NOTICE, *parts]) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
