"""The settings that name rule files, and the supervisors that they ask for."""

from pathlib import Path

import attrs

from yukta import Invalid, Problem
from yukta.plugin import SettingGroups, Supervisor, setting
from yukta_plugins.rules.engine import RuleEngine
from yukta_plugins.rules.loading import load_rules
from yukta_plugins.rules.supervisors import RuleControlPlane, RuleSupervisor


@attrs.frozen(kw_only=True)
class RuleSettings:
    supervisor_file: str | None = attrs.field(
        default=None,
        metadata=setting("yukta.supervisor.rules.file", "The rule file of the supervisor `rules`"),
    )
    control_plane_file: str | None = attrs.field(
        default=None,
        metadata=setting("yukta.control-plane.rules.file", "The rule file of `rule-control-plane`"),
    )


def supervisors_of(settings: SettingGroups) -> list[Supervisor]:
    files = settings.of(RuleSettings)
    supervisors: list[Supervisor] = []
    problems: list[Problem] = []
    for kind, file in (
        (RuleSupervisor, files.supervisor_file),
        (RuleControlPlane, files.control_plane_file),
    ):
        try:
            if file:
                supervisors.append(kind(RuleEngine(load_rules(Path(file).expanduser()))))
        except Invalid as error:
            problems += error.problems
    if problems:
        raise Invalid(dict.fromkeys(problems))  # both settings may name one file
    return supervisors
