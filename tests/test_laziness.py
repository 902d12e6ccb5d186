"""What is imported when: nothing that a program does not use, and all that it names."""

import ast
import importlib
import inspect
import subprocess
import sys
import textwrap

import pytest

import yukta
from tests.helpers import chain, node, problems, results
from yukta.installed import installed_plugins
from yukta.records import fields_by_key
from yukta.registry import Registry

PLUGINS = [each.value for each in installed_plugins() if each.value.startswith("yukta")]

WEATHER = """
    import attrs
    from yukta.plugin import Processor, setting

    @attrs.frozen
    class Sky:
        degrees: int = attrs.field(default=20, metadata=setting("yukta.sky.degrees", ""))

    @attrs.frozen
    class Weather(Processor):
        type_name, aliases = "WEATHER", ("weather",)

        async def process(self, message, ctx):
            return "fine"
"""


class Plugin:
    def __init__(self, module):
        self._module = module

    @yukta.hookimpl
    def yukta_node_types(self):
        return [yukta.Lazy(f"{self._module}:Weather", "WEATHER", "weather")]

    @yukta.hookimpl
    def yukta_settings(self):
        return yukta.Lazy(f"{self._module}:Sky", "yukta.sky")


@pytest.fixture
def opened(tmp_path, monkeypatch):
    def open_engine(code=WEATHER, settings=None):
        (tmp_path / "lazy_weather.py").write_text(textwrap.dedent(code))
        monkeypatch.syspath_prepend(tmp_path)
        return yukta.open_engine(":memory:", plugins=[Plugin("lazy_weather")], settings=settings)

    yield open_engine
    sys.modules.pop("lazy_weather", None)


@pytest.mark.parametrize("name", ["WEATHER", "weather"])
async def test_a_lazy_type_is_imported_by_the_first_workflow_that_has_it(opened, name):
    async with opened(settings={"yukta.stop.drain-timeout": "1s"}) as engine:
        assert await results(engine, chain(), 1) == [1]
        assert "did you mean" in (await problems(engine, chain(node("w", "WEATHR"))))[0]
        assert "lazy_weather" not in sys.modules
        assert await results(engine, chain(node("w", name)), 1) == ["fine"]
        assert engine.settings.of(sys.modules["lazy_weather"].Sky).degrees == 20


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"yukta.sky.degrees": "warm"}, "expected a whole number"),
        (yukta.Settings(environment={"YUKTA_SKY_DEGREES": "warm"}), "expected a whole number"),
        ({"yukta.ski.degrees": "1"}, "did you mean 'yukta.sky.degrees'"),
    ],
)
async def test_lazy_settings_are_checked_when_the_engine_opens(opened, settings, complaint):
    with pytest.raises(yukta.Invalid, match=complaint):
        async with opened(settings=settings):
            pass


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import a_missing_library", "a_missing_library"),
        ("raise SystemExit(3)", "SystemExit"),
        (WEATHER.replace('"WEATHER"', '"CLIMATE"'), "its type_name is 'CLIMATE'"),
        (WEATHER.replace('("weather",)', '("sky",)'), "exactly the names ('WEATHER', 'sky')"),
    ],
    ids=["import", "exit", "misnamed", "other aliases"],
)
async def test_what_fails_to_load_late_is_named_and_breaks_nothing_else(
    opened, caplog, code, cause
):
    async with opened(code, {"yukta.sky.degrees": "1"}) as engine:
        [problem] = await problems(engine, chain(node("w", "WEATHER")))
        assert "the node type WEATHER (lazy_weather:Weather) failed to load" in problem
        assert cause in problem
        assert cause in caplog.text
        assert "WEATHER" not in [each.type for each in engine.catalogue()]
        assert await results(engine, chain(), 1) == [1]


def test_a_first_run_imports_only_the_node_types_that_it_uses():
    code = """
        import sys, yukta
        assert not {"trio", "attrs"} & set(sys.modules)
        flow = yukta.Workflow("flow")
        flow.input.then(lambda number: number + 1, id="add").output()
        assert flow.run(1) == 2
        print(*(name for name in sys.modules if name.startswith("yukta_") and name.count(".") > 1))
    """
    printed = subprocess.check_output([sys.executable, "-c", textwrap.dedent(code)], text=True)
    used = {name.split(".")[1] for name in printed.split()}
    assert used == {"functions", "terminals", "triggers", "tracing"}


def test_the_built_in_plugins_name_their_types_and_keys_rightly():
    registry = Registry()
    for lazy in (each for some in registry.hook.yukta_node_types() for each in some):
        assert lazy.names == (lazy.load().type_name, *lazy.load().aliases)
    for some in registry.hook.yukta_settings():
        for lazy in some if isinstance(some, list) else [some]:
            for key, field in fields_by_key(lazy.load()).items():
                for name in (key, field.metadata.get("variable", key)):
                    assert yukta.Settings({name: ""}).any_under(*lazy.names), name


@pytest.mark.parametrize("name", ["yukta", "yukta.cli", "yukta_http", *sorted(PLUGINS)])
def test_a_package_gives_what_it_tells_type_checkers(name):
    package, told = importlib.import_module(name), {}
    for block in ast.parse(inspect.getsource(package)).body:
        if isinstance(block, ast.If):
            exec(ast.unparse(block.body), told)
    for each in getattr(package, "__all__", ()):
        assert getattr(package, each) is (told.get(each) or vars(package)[each])
    assert not hasattr(package, "no_such_name")
