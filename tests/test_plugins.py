import os
from datetime import timedelta
from fractions import Fraction

import attrs
import pytest

import yukta
from tests.helpers import chain, node, problems, results
from yukta.plugin import Processor, Traits, doc, setting


@attrs.frozen
class GreetingSettings:
    mark: str = attrs.field(default=".", metadata=setting("yukta.greet.mark", "Ends it"))
    pause: timedelta = attrs.field(default=timedelta(), metadata=setting("yukta.greet.pause", ""))


@attrs.define
class Greet(Processor):
    """Says hello."""

    type_name = "GREET"
    first_word: str = attrs.field(default="Hello", metadata=doc("How it begins"))
    settings: GreetingSettings = attrs.field(init=False)

    def prepare(self, site):
        self.settings = site.settings(GreetingSettings)

    def traits(self):
        return Traits(pure=True)

    def process(self, message, ctx):
        return f"{self.first_word} {message.payload}{self.settings.mark}{self.settings.pause}"


class Plugin:
    @yukta.hookimpl
    def yukta_node_types(self):
        return [Greet]

    @yukta.hookimpl
    def yukta_settings(self):
        return GreetingSettings

    @yukta.hookimpl
    def yukta_conversions(self, converter):
        converter.register_unstructure_hook(Fraction, str)


def opened(settings=None):
    return yukta.open_engine(":memory:", plugins=[Plugin()], settings=settings)


async def test_a_plugin_brings_a_type_settings_and_conversions_to_one_engine_only(engine):
    flow = chain(node("greet", "GREET", firstWord="Hi"))
    async with opened({"yukta.greet.mark": "!", "yukta.greet.pause": "90s"}) as extended:
        assert await results(extended, flow, Fraction(1, 3)) == ["Hi 1/3!0:01:30"]
        [entry] = [entry for entry in extended.catalogue() if entry.type == "GREET"]
        assert "Plugin not found" in (await problems(engine, flow))[0]
    [field] = entry.config_schema
    assert (entry.description, field.name, field.default) == ("Says hello.", "firstWord", "Hello")


async def test_settings_come_from_arguments_then_the_environment_then_the_file(
    tmp_path, monkeypatch
):
    file = tmp_path / "yukta.properties"
    file.write_text("yukta.greet.mark = é\r\nyukta.greet.pause=1h\r\n", encoding="utf-8-sig")

    async def greeting(settings):
        async with opened(settings) as engine:
            return (await results(engine, chain(node("greet", "GREET")), "x"))[0]

    assert await greeting(yukta.Settings.load([], file)) == "Hello xé1:00:00"
    monkeypatch.setenv("YUKTA_GREET_MARK", "?")
    assert await greeting(yukta.Settings.load([], file)) == "Hello x?1:00:00"
    assert await greeting(yukta.Settings.load(["-Dyukta.greet.mark=;"])) == "Hello x;0:00:00"
    assert await greeting(None) == "Hello x.0:00:00"


async def test_bad_and_unknown_settings_stop_the_start():
    with pytest.raises(yukta.Invalid) as refused:
        async with opened({"yukta.greet.pause": "soon", "yukta.stop.drain-timout": "1s"}):
            pass
    assert [str(problem) for problem in refused.value.problems] == [
        "field 'yukta.greet.pause': expected a duration such as 30s, 10m or PT1H, got 'soon'",
        "field 'yukta.stop.drain-timout': unknown setting;"
        " did you mean 'yukta.stop.drain-timeout'?",
    ]


async def test_a_plugin_that_fails_to_import_is_named_and_breaks_nothing_else(
    tmp_path, monkeypatch, caplog
):
    (info := tmp_path / "broken-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: broken\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[yukta]\nweather = broken_weather\n")
    (tmp_path / "broken_weather.py").write_text("import a_missing_library")
    monkeypatch.syspath_prepend(os.fspath(tmp_path))
    async with yukta.open_engine(":memory:", settings={"yukta.weather.city": "x"}) as engine:
        assert "plugin 'weather' (broken_weather) failed to load" in caplog.text
        [problem] = await problems(engine, chain(node("w", "WEATHER")))
        assert "a_missing_library" in problem
        assert await results(engine, chain(), 1) == [1]


async def test_a_function_is_a_type_whose_keywords_are_its_config(engine):
    @yukta.node(type="ADD", pure=True)
    def add(number: int, *, added_amount: int):
        return number + added_amount

    engine.register(add)
    assert await results(engine, chain(node("add", "ADD", addedAmount=2)), 1) == [3]
    assert "'addedAmount': is required" in (await problems(engine, chain(node("add", "ADD"))))[0]
    engine.unregister("ADD")
    assert await problems(engine, chain(node("add", "ADD", addedAmount=2)))


@pytest.mark.parametrize("candidate", [int, len, Processor])
async def test_what_is_no_node_type_is_refused(engine, candidate):
    with pytest.raises(yukta.Invalid):
        engine.register(candidate)
