"""`yukta completion`."""

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script with which a shell completes commands, options and ids.

    \b
    bash, in ~/.bashrc:   eval "$(yukta completion bash)"
    zsh, in ~/.zshrc:     eval "$(yukta completion zsh)"
    fish, once:           yukta completion fish > ~/.config/fish/completions/yukta.fish
    """
    root = click.get_current_context().find_root().command
    if script := get_completion_class(shell):
        click.echo(script(root, {}, "yukta", "_YUKTA_COMPLETE").source())
