"""Settings: dotted keys, read into the attrs classes that the engine and its plugins declare."""

import logging
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import attrs

from yukta.errors import Invalid, Problem
from yukta.records import fields_by_key, nearest, read_record
from yukta.text_faults import encoding_fault, fault_after

Group = TypeVar("Group")

_INDEX = re.compile(r"\[\d{1,6}\]$")
_UP_TO_BAD_ESCAPE = re.compile(r"(?:[^\\]|\\[^u]|\\u[0-9A-Fa-f]{4})*+")


def setting(key: str, doc: str, *, variable: str | None = None) -> dict[str, str]:
    """The `metadata` of a settings field. *variable* is a second name in the environment.

    A key that ends in `.*` collects a dict. One that ends in `[*]` collects a list of records,
    from keys such as `a.b[0].name`.
    """
    return {"key": key, "doc": doc} | ({"variable": variable} if variable else {})


@attrs.frozen
class Settings:
    """Raw settings. They are checked when an engine opens, once its plugins are known."""

    values: Mapping[str, Any] = attrs.field(factory=dict, repr=False)
    environment: Mapping[str, str] = attrs.field(factory=dict, repr=False, kw_only=True)
    file_values: Mapping[str, str] = attrs.field(factory=dict, repr=False, kw_only=True)

    @classmethod
    def load(
        cls, arguments: Sequence[str] = (), config: str | os.PathLike[str] | None = None
    ) -> "Settings":
        """Read `--key=value` or `-Dkey=value` *arguments*, then the environment, then a file."""
        values = {}
        for argument in arguments:
            if not (match := re.fullmatch(r"(?:--(?=[^=]+\.)|-D)([^=]+)=(.*)", argument, re.S)):
                name = re.split(r"[=:\s]", argument)[0]  # the rest may be a credential
                raise Invalid(f"unexpected argument {name!r}; a setting looks like --a.b=value")
            values[match[1]] = match[2]
        file_values = _read_properties(Path(config)) if config is not None else {}
        return cls(values, environment=dict(os.environ), file_values=file_values)

    def read(self, groups: Iterable[type], *, strict: bool = True) -> "SettingGroups":
        """Raises `Invalid` for bad values and, if *strict*, for `yukta.*` keys nobody owns."""
        given = {**self.file_values, **self.values}
        problems: list[Problem] = []
        read: dict[type, Any] = {}
        known: list[str] = []
        for group in groups:
            known += fields_by_key(group)
            try:
                read[group] = self.group(group)
            except Invalid as error:
                problems += error.problems
        for key in given:
            if key.startswith("yukta.") and not any(_is_part(key, each) for each in known):
                problem = Problem(f"unknown setting{nearest(key, known)}", key)
                if strict:
                    problems.append(problem)
                else:
                    logging.getLogger("yukta").warning("%s", problem)
        if problems:
            raise Invalid(problems)
        return SettingGroups(read, self, given)

    def any_under(self, *prefixes: str) -> bool:
        """Whether a key or variable that begins with one of these is set, in any spelling."""
        names = (*self.values, *self.environment, *self.file_values)
        starts = tuple(map(_bare, prefixes))
        return any(_bare(name).startswith(starts) for name in names)

    def group(self, group: type[Group]) -> Group:
        """One class's settings, for whoever needs them before an engine opens."""
        try:
            return read_record(group, self.found(group), split_lists=True)
        except Invalid as error:
            raise Invalid(
                attrs.evolve(each, field=each.field and each.field.replace("[*]", ""))
                for each in error.problems
            ) from None

    def found(self, group: type) -> dict[str, Any]:
        """The raw values of those of a class's keys that are set."""
        found = {}
        for key, field in fields_by_key(group).items():
            sources = self.values, self._from_environment(key, field), self.file_values
            if key.endswith(".*"):
                merged = {name: str(v) for each in sources[::-1] for name, v in each.items()}
                value: Any = {name: v for name, v in merged.items() if _is_part(name, key)} or None
            else:  # a list comes whole from one source, or items of two would be mixed
                values = (_value_in(source, key) for source in sources)
                value = next((each for each in values if each is not None), None)
            if value is not None:
                found[key] = os.fspath(value) if isinstance(value, os.PathLike) else value
        return found

    def _from_environment(self, key: str, field: "attrs.Attribute[Any]") -> dict[str, str]:
        """The variables that spell *key*, or a part of it, under their dotted names."""
        stem = key.removesuffix(".*").removesuffix("[*]")
        # Spring also takes a name with its hyphens left out.
        spellings = {re.sub(r"[.-]", "_", each).upper() for each in (stem, stem.replace("-", ""))}
        found = {}
        for name in (field.metadata.get("variable", ""), *spellings):
            if stem == key and name in self.environment:
                found[key] = self.environment[name]
        for name, value in self.environment.items():
            for rest in (name[len(each) :].lower() for each in spellings if name.startswith(each)):
                if key.endswith(".*") and rest.startswith("_"):
                    found[stem + rest.replace("_", ".")] = value
                elif re.match(r"_\d+(_|$)|\[\d+\]", rest):
                    found[stem + re.sub(r"_(\d+)", r"[\1]", rest).replace("_", ".")] = value
        return found


def _bare(name: str) -> str:
    return name.replace(".", "").replace("-", "").replace("_", "").lower()


def _is_part(name: str, key: str) -> bool:
    if key.endswith(".*"):
        return name.startswith(key[:-1])
    if key.endswith("[*]"):
        return name == key[:-3] or re.match(rf"{re.escape(key[:-3])}\[\d+\]\.", name) is not None
    return _INDEX.sub("", name) == key


def _value_in(source: Mapping[str, Any], key: str) -> Any:
    stem = key.removesuffix("[*]")
    if stem in source:
        return source[stem]
    items: dict[int, dict[str, Any]] = {}
    for name in source:
        if name.startswith(f"{stem}[") and _is_part(name, key):
            index, _, rest = name[len(stem) + 1 :].partition("]")
            items.setdefault(int(index), {})[rest[1:]] = source[name]
    if missing := set(range(len(items))) - items.keys():  # as Spring does
        gap = f"is missing, though [{max(items)}] is set; number the items from 0, without gaps"
        raise Invalid([Problem(gap, f"{stem}[{min(missing)}]")])
    records = [
        {part: _value_in(item, part) for part in {_INDEX.sub("", name) for name in item}}
        for _, item in sorted(items.items())
    ]
    return (records if stem != key else [record[""] for record in records]) or None


@attrs.frozen
class SettingGroups:
    """Checked settings: one instance of each declared class."""

    _groups: dict[type, Any] = attrs.field(repr=False)
    _raw: Settings = attrs.field(repr=False)
    given: Mapping[str, Any] = attrs.field(factory=dict, repr=False)
    """Every key of the arguments and the file, whether or not a class declares it."""

    def of(self, group: type[Group]) -> Group:
        if group not in self._groups:  # a lazy one, which nothing has needed so far
            self._groups[group] = self._raw.group(group)
        instance: Group = self._groups[group]
        return instance

    def any_under(self, *prefixes: str) -> bool:
        """Whether a key that begins with one of these is set. It imports no settings class."""
        return self._raw.any_under(*prefixes)


def _read_properties(path: Path) -> dict[str, str]:
    import javaproperties

    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise encoding_fault(str(path), error) from None
    except OSError as error:
        raise Invalid(f"cannot read the settings file {path}: {error.strerror}") from None
    values, position = {}, 0
    try:
        for element in javaproperties.parse(text):
            position += len(element.source)
            if isinstance(element, javaproperties.KeyValue):
                values[element.key] = element.value
    except javaproperties.InvalidUEscapeError:  # which does not say where
        sound = _UP_TO_BAD_ESCAPE.match(text, position)
        mend = r"\u needs four hex digits; write a backslash, as in a Windows path, as \\"
        raise fault_after(str(path), text[: sound.end() if sound else position], mend) from None
    return values
