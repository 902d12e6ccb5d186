"""The failures in one JUnit, Checkstyle or SARIF file. A file that is unfit raises `ValueError`."""

from collections.abc import Callable, Iterator
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import msgspec

from yukta.plugin import Json

Failures = Iterator[dict[str, Json]]


def _failure(name: str | None, message: str, file: str | None, line: object) -> dict[str, Json]:
    number = int(str(line)) if str(line).isdecimal() else None
    return {"name": name, "message": message, "file": file, "line": number}


def _xml(data: bytes, *root_tags: str) -> Element:
    def refuse_entity(*_: object) -> None:
        raise ValueError("it declares an XML entity")

    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.buffer_text = True
    parser.EntityDeclHandler = refuse_entity
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(data, True)
    except (expat.ExpatError, LookupError) as error:
        raise ValueError(f"it is not XML: {error}") from None
    if (root := builder.close()).tag not in root_tags:
        raise ValueError(f"its root element is not <{root_tags[0]}>")
    return root


def _junit(data: bytes) -> Failures:
    for case in _xml(data, "testsuite", "testsuites").iter("testcase"):
        fault = next((child for child in case if child.tag in ("failure", "error")), None)
        if fault is not None:
            name = ".".join(filter(None, (case.get("classname"), case.get("name"))))
            message = fault.get("message") or (fault.text or "").strip()
            yield _failure(name, message, case.get("file"), case.get("line"))


def _checkstyle(data: bytes) -> Failures:
    for file in _xml(data, "checkstyle").iter("file"):
        for error in file.findall("error"):
            if error.get("severity") not in ("info", "ignore"):
                message = error.get("message", "")
                yield _failure(error.get("source"), message, file.get("name"), error.get("line"))


class _Sarif(msgspec.Struct, frozen=True, rename="camel"):
    pass


class _Text(_Sarif, frozen=True):
    text: str = ""


class _Artifact(_Sarif, frozen=True):
    uri: str | None = None


class _Region(_Sarif, frozen=True):
    start_line: int | None = None


class _Place(_Sarif, frozen=True):
    artifact_location: _Artifact = _Artifact()
    region: _Region = _Region()


class _Location(_Sarif, frozen=True):
    physical_location: _Place = _Place()


class _Suppression(_Sarif, frozen=True):
    status: str = "accepted"


class _Result(_Sarif, frozen=True):
    rule_id: str | None = None
    kind: str = "fail"
    level: str = "warning"
    message: _Text = _Text()
    locations: list[_Location] | None = None
    suppressions: list[_Suppression] | None = None


class _Run(_Sarif, frozen=True):
    results: list[_Result] | None = None


class _Log(_Sarif, frozen=True):
    runs: list[_Run]


def _sarif(data: bytes) -> Failures:
    try:
        log = msgspec.json.decode(data.decode("utf-8-sig"), type=_Log)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"it is not SARIF: {error}") from None
    for run in log.runs:
        for result in run.results or ():
            suppressed = any(each.status == "accepted" for each in result.suppressions or ())
            if result.kind == "fail" and result.level in ("error", "warning") and not suppressed:
                place = result.locations[0].physical_location if result.locations else _Place()
                file, line = place.artifact_location.uri, place.region.start_line
                yield _failure(result.rule_id, result.message.text, file, line)


READERS: dict[str, Callable[[bytes], Failures]] = {
    "junit": _junit,
    "checkstyle": _checkstyle,
    "sarif": _sarif,
}
