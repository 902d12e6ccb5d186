"""Which programs a workflow may run, and which variables it may set."""

import os
import re

import attrs

from yukta.plugin import setting

# These choose the code that any program, or any shell script, runs.
_LOADER_VARIABLES = re.compile(
    r"PATH|LD_.*|DYLD_.*|GCONV_PATH|BASH_ENV|BASH_FUNC_.*|BASHOPTS|SHELLOPTS|IFS|PS4|ZDOTDIR"
)
# These do the same for one tool, but have everyday uses too.
_TOOL_VARIABLES = re.compile(
    r"PYTHON(PATH|HOME|STARTUP|USERBASE|WARNINGS)|NODE_(OPTIONS|PATH)|PERL5?(OPT|LIB)|RUBY(OPT|LIB)"
    r"|CLASSPATH|(_JAVA|JDK_JAVA|JAVA_TOOL)_OPTIONS|(GIT|SSH)_ASKPASS"
    r"|GIT_(CONFIG.*|SSH(_COMMAND)?|EXEC_PATH|EXTERNAL_DIFF|PROXY_COMMAND|EDITOR|PAGER)"
)


@attrs.frozen(kw_only=True)
class ProcessSettings:
    """What `PROCESS_EXECUTOR` may do. By default it runs nothing."""

    allowed_commands: tuple[str, ...] = attrs.field(
        default=(),
        metadata=setting(
            "yukta.process.allowed-commands",
            "The programs that may run, each exactly as a command names it",
        ),
    )
    allow_any: bool = attrs.field(
        default=False,
        metadata=setting("yukta.process.allow-any", "Let any program run, unless some are listed"),
    )
    pass_env: tuple[str, ...] = attrs.field(
        default=(),
        metadata=setting(
            "yukta.process.pass-env", "The variables that a program inherits, besides `PATH`"
        ),
    )

    @property
    def allows_any(self) -> bool:
        return self.allow_any and not self.allowed_commands

    def allows(self, program: str) -> bool:
        return self.allows_any or program in self.allowed_commands

    def refusal(self, program: str) -> str:
        """Why *program*, as the workflow writes it, may not run."""
        other_way = "" if self.allowed_commands else ", or set yukta.process.allow-any"
        return f"{program!r} is not allowed; name it in yukta.process.allowed-commands{other_way}"

    def variable_problem(self, name: str, *, from_message: bool) -> str | None:
        """Why a workflow may not set the variable *name*, if it may not."""
        if not name or "=" in name or "\0" in name:
            return "is not a name for a variable"
        if _LOADER_VARIABLES.fullmatch(name) or (
            _TOOL_VARIABLES.fullmatch(name) and (from_message or self.allowed_commands)
        ):
            return (
                "could make the program run other code; set it for the engine, which passes on"
                " PATH and the names in yukta.process.pass-env"
            )
        return None

    def inherited_environment(self) -> dict[str, str]:
        return {name: os.environ[name] for name in ("PATH", *self.pass_env) if name in os.environ}
