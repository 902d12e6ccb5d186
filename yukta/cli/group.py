"""The top-level command: its own and its plugins' subcommands, and how their errors are shown."""

import functools
import signal
import sys
from typing import Any, NoReturn

import click

from yukta.cli.output import engine_warnings_shown, report, report_error
from yukta.cli.run import run
from yukta.cli.validate import validate
from yukta.errors import YuktaError
from yukta.registry import Registry


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*self.commands, *self._plugin_commands})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return self.commands.get(cmd_name) or self._plugin_commands.get(cmd_name)

    @functools.cached_property
    def _plugin_commands(self) -> dict[str, click.Command]:
        with engine_warnings_shown():
            implementations = Registry().hook.yukta_commands.get_hookimpls()
        commands: dict[str, click.Command] = {}
        # One by one, because calling the hook would stop at the first plugin that raises.
        for implementation in implementations:
            try:
                offered: Any = implementation.function()
                for command in offered or ():
                    if not isinstance(command, click.Command) or not command.name:
                        raise TypeError(f"{command!r} is not a named click command")
                    if command.name in self.commands or command.name in commands:
                        raise ValueError(f"the command {command.name!r} exists already")
                    commands[command.name] = command
            except (Exception, SystemExit) as error:
                plugin = implementation.plugin_name
                report("warning", f"plugin {plugin} failed to add its commands: {error!r}")
        return commands

    def main(self, *args: Any, **options: Any) -> NoReturn:
        options["standalone_mode"] = False
        try:
            code = super().main(*args, **options)
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            code = error.exit_code
        except click.ClickException as error:
            report("error", error.format_message())
            code = error.exit_code
        except YuktaError as error:
            report_error(error)
            code = 1
        except click.Abort:
            code = 128 + signal.SIGINT
        sys.exit(code if isinstance(code, int) else 0)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="yukta", message="yukta %(version)s")
def main() -> None:
    """Run, check and serve Yukta workflows."""


main.add_command(run)
main.add_command(validate)
