"""The top-level command: its own and its plugins' subcommands, and how their errors are shown."""

import functools
import signal
import sys
from typing import Any, NoReturn

import click
import pluggy

import yukta
from yukta import hookspecs
from yukta.cli.output import report, report_error
from yukta.lazy import Lazy

_OWN = {
    "completion": Lazy(
        "yukta.cli.completion:completion", "completion", help="Print a shell's completion script."
    ),
    "run": Lazy("yukta.cli.run:run", "run", help="Run a workflow, and print its results."),
    "validate": Lazy("yukta.cli.validate:validate", "validate", help="Check workflow files."),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*_OWN, *self._plugin_commands})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """For a lazy command, a stand-in that is only fit to be listed."""
        command = self._offered(cmd_name)
        if isinstance(command, Lazy):
            return click.Command(cmd_name, short_help=command.help)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        return name, self._loaded(name) if name else command, rest

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """A command's options may come before its name."""
        own = {name for each in self.get_params(ctx) for name in each.opts}
        if args and args[0].startswith("-") and args[0] not in own:
            for index, name in enumerate(args):
                if self._offered(name) and not _wants_value(self._loaded(name), args[index - 1]):
                    return super().parse_args(ctx, [name, *args[:index], *args[index + 1 :]])
            if len(args) > 1 and not ctx.resilient_parsing:
                raise click.UsageError("no argument names a command; yukta --help lists them")
        return super().parse_args(ctx, args)

    def _offered(self, name: str) -> click.Command | Lazy | None:
        return _OWN.get(name) or self._plugin_commands.get(name)

    def _loaded(self, name: str) -> click.Command:
        offered = self._offered(name)
        try:
            return _checked(offered.load() if isinstance(offered, Lazy) else offered)
        except (Exception, SystemExit) as error:
            raise click.ClickException(f"the command {name!r} failed to load: {error!r}") from None

    @functools.cached_property
    def _plugin_commands(self) -> dict[str, click.Command | Lazy]:
        commands: dict[str, click.Command | Lazy] = {}
        # One by one, because calling the hook would stop at the first plugin that raises.
        for implementation in _command_hooks():
            try:
                offered: Any = implementation.function()
                for command in offered or ():
                    name = command.names[0] if isinstance(command, Lazy) else _checked(command).name
                    if name in _OWN or name in commands:
                        raise ValueError(f"the command {name!r} exists already")
                    commands[str(name)] = command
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
        except yukta.YuktaError as error:
            report_error(error)
            code = 1
        except click.Abort:
            code = 128 + signal.SIGINT
        sys.exit(code if isinstance(code, int) else 0)


def _command_hooks() -> list[pluggy.HookImpl]:
    from yukta.installed import installed_plugins, load_failure

    manager = pluggy.PluginManager("yukta")
    manager.add_hookspecs(hookspecs)
    for entry in installed_plugins():
        try:
            if not manager.is_registered(plugin := entry.load()):
                manager.register(plugin, f"{entry.name} ({entry.value})")
        except (Exception, SystemExit) as error:
            report("warning", load_failure(entry, error))
    return manager.hook.yukta_commands.get_hookimpls()


def _checked(command: object) -> click.Command:
    if not isinstance(command, click.Command) or not command.name:
        raise TypeError(f"{command!r} is not a named click command")
    return command


def _wants_value(command: click.Command, argument: str) -> bool:
    options = (each for each in command.params if isinstance(each, click.Option))
    return any(argument in each.opts and not each.is_flag for each in options)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="yukta", message="yukta %(version)s")
def main() -> None:
    """Run, check and serve Yukta workflows, and steer them on a server.

    A command's options may come before its name: yukta --url URL -o json session list
    """
