"""Settings on the command line, and the engine that they open."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import click
import trio

from yukta.cli.inputs import as_usage_error
from yukta.engine import Engine
from yukta.opening import open_engine
from yukta.settings import Settings
from yukta.store_location import StoreSettings

_SETTING = re.compile(r"-D|--[^=]*\.")


class SettingsCommand(click.Command):
    """Takes `--config` and any setting, and passes them to its callback as `settings`."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.epilog = "Give any setting as --key=value or -Dkey=value."
        config = click.Option(["--config"], metavar="FILE", help="A properties file of settings.")
        self.params.append(config)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Taken out beforehand: click would read -Dkey as a cluster of one-letter options.
        end = args.index("--") if "--" in args else len(args)
        settings = [argument for argument in args[:end] if _SETTING.match(argument)]
        others = [argument for argument in args[:end] if not _SETTING.match(argument)]
        rest = super().parse_args(ctx, others + args[end:])
        with as_usage_error():
            ctx.params["settings"] = Settings.load(settings, ctx.params.pop("config"))
        return rest


@asynccontextmanager
async def engine_for(store: str, settings: Settings, *plugins: object) -> AsyncIterator[Engine]:
    async with AsyncExitStack() as stack:
        with as_usage_error():
            engine = await stack.enter_async_context(
                open_engine(store, settings=settings, plugins=plugins)
            )
        yield engine


def store_location(settings: Settings) -> str:
    """The store that the settings ask for. Without any, a file in the user's home."""
    with as_usage_error():
        return settings.group(StoreSettings).location()


def run_loop(main: Callable[[], Awaitable[None]]) -> None:
    try:
        trio.run(main)
    except BaseExceptionGroup as group:
        # click knows what to do about an interrupt or a closed pipe, but not inside a group.
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
            error = error.exceptions[0]
        raise error from error.__cause__
