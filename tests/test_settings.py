"""Every setting of the Java Yukta: read from each source, checked, and refused when it is wrong."""

import functools
import re
from datetime import timedelta

import pytest

import yukta
from yukta import Settings
from yukta.records import fields_by_key
from yukta.registry import Registry
from yukta.store_location import StoreSettings
from yukta_http.settings import ApiKey, HttpSettings

# The text of a value, what it means, another value, and one that is refused.
NUMBER = "7", 7, "8", "seven"
DURATION = "10m", timedelta(minutes=10), "1h", "soon"
FLAG = "true", True, "false", "perhaps"
TEXT = "some/é=x", "some/é=x", "other", None
NAMES = "a, b", ("a", "b"), "c", None


def choice(value, other):
    return value, value, other, "neither"


def keys(sample, text):
    return dict.fromkeys(text.split(), sample)


WITH_EFFECT = {
    **keys(
        NUMBER,
        """server.port yukta.execution.max-concurrent yukta.execution.max-concurrent-per-workflow
        yukta.execution.max-concurrent-per-session yukta.execution.queue-capacity
        yukta.execution.queue-capacity-per-workflow yukta.session.execution-timeout-seconds
        yukta.streaming.status-history-max-per-run yukta.streaming.status-history-max-executions
        yukta.streaming.status-history-ttl-minutes yukta.results.retained-events
        yukta.logs.store.retention.default-period-minutes yukta.results.max-executions
        yukta.execution-log.retained-runs yukta.execution-log.compact-after
        yukta.restart.retained-executions yukta.restart.messages-per-node
        yukta.restart.bytes-per-node yukta.supervisor.max-commands-per-second
        yukta.script.timeout-ms yukta.llm.max-input-chars""",
    ),
    **keys(
        DURATION,
        """yukta.execution.queue-timeout yukta.execution.shutdown-timeout yukta.stop.drain-timeout
        yukta.start.idempotency-ttl yukta.results.retention yukta.session-memory.ttl
        yukta.ha.lease""",
    ),
    **keys(
        FLAG,
        """yukta.execution-log.fsync yukta.restart.auto-resume yukta.process.allow-any
        yukta.supervisor.dry-run""",
    ),
    **keys(
        TEXT,
        """server.address yukta.execution-log.dir yukta.restart.dir yukta.session.base-dir
        yukta.control-plane.rules-first.rules-file yukta.control-plane.model.name
        spring.flyway.url spring.flyway.user spring.flyway.password yukta.ha.instance-id
        yukta.session-memory.dir spring.r2dbc.url spring.r2dbc.username spring.r2dbc.password
        yukta.api-key yukta.mcp.api-key yukta.supervisor.rules.file
        yukta.control-plane.rules.file""",
    ),
    **keys(
        NAMES,
        """spring.profiles.active management.endpoints.web.exposure.include yukta.allowed-hosts
        yukta.allowed-origins yukta.variables.allowed yukta.process.allowed-commands
        yukta.mcp-client.allowed-tools yukta.mcp-client.deny-argument-patterns
        yukta.llm.deny-input-patterns yukta.llm.deny-output-patterns""",
    ),
    **keys(
        choice("postgres", "memory"),
        "yukta.restart.store-type yukta.kv.store-type yukta.session-memory.store-type",
    ),
    **keys(NUMBER, "yukta.workers.capacity"),
    **keys(DURATION, "yukta.workers.lease yukta.workers.drain-timeout"),
    **keys(TEXT, "yukta.workers.token yukta.workers.id yukta.workers.ssl-bundle"),
    **keys(NAMES, "yukta.workers.control-plane yukta.workers.pools yukta.workers.plugin-types"),
    "yukta.workers.replicas": ("3", 3, "2", "many"),
    "yukta.session.store-type": choice("in-memory", "file"),
    "yukta.ha.mode": choice("postgres", "postgres"),
    "yukta.execution.on-limit": choice("REJECT", "QUEUE"),
    "yukta.mcp-client.max-argument-bytes": ("2048", 2048, "1KB", "large"),
    "spring.codec.max-in-memory-size": ("2MB", 2 << 20, "512KB", "large"),
}
WITHOUT_EFFECT = {
    **keys(
        NUMBER,
        """yukta.start.idempotency-max-keys yukta.tracker.max-sessions workflow.cache.ttl.ms
        yukta.script.max-statements control.bus.batch.size
        control.bus.batch.timeout.ms control.bus.buffer.size""",
    ),
    **keys(
        DURATION,
        "yukta.tracker.cleanup-ttl",
    ),
    **keys(TEXT, "yukta.restart.spill-dir"),
    "yukta.logs.store.backend": choice("memory", "memory"),
}
KEYS = WITH_EFFECT | WITHOUT_EFFECT
SOURCES = ["argument", "property", "environment", "file"]


@functools.cache
def groups():
    return Registry([]).setting_groups()


def meanings(settings):
    """The checked value of every key."""
    read = settings.read(groups())
    return {
        key: getattr(read.of(group), field.name)
        for group in groups()
        for key, field in fields_by_key(group).items()
    }


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Settings from real arguments, variables and a file, each given as a dict."""

    def load(argument=(), property=(), environment=(), file=()):
        arguments = [f"--{key}={value}" for key, value in dict(argument).items()]
        arguments += [f"-D{key}={value}" for key, value in dict(property).items()]
        path = tmp_path / "yukta.properties"
        path.write_text("".join(f"{k}={v}\n" for k, v in dict(file).items()), encoding="utf-8")
        with monkeypatch.context() as patch:
            for key, value in dict(environment).items():
                patch.setenv(re.sub(r"[-.[]", "_", key).replace("]", "").upper(), value)
            return Settings.load(arguments, path)

    return load


def column(place):
    return {key: sample[place] for key, sample in KEYS.items() if sample[place] is not None}


def problems(settings):
    with pytest.raises(yukta.Invalid) as refused:
        meanings(settings)
    return {problem.field: str(problem) for problem in refused.value.problems}


@pytest.mark.parametrize("source", SOURCES)
def test_every_key_is_read_from_every_source_and_wins_over_the_later_ones(load, source):
    later = SOURCES[max(SOURCES.index(source) + 1, 2) :]
    found = meanings(load(**{source: column(0)}, **dict.fromkeys(later, column(2))))
    assert {key: found[key] for key in KEYS} == column(1)


@pytest.mark.parametrize("source", SOURCES)
def test_every_bad_value_is_named_with_its_key(load, source):
    found = problems(load(**{source: column(3)}))
    assert found.keys() == column(3).keys()
    assert all(f"got '{KEYS[key][3]}'" in text for key, text in found.items())


@pytest.mark.parametrize("key", [key for key, sample in WITH_EFFECT.items() if sample is NUMBER])
def test_a_negative_number_is_refused(key):
    settings = Settings({key: "-1"})
    if key.endswith("default-period-minutes"):  # which is clamped instead
        assert meanings(settings)[key] == -1
    else:
        assert list(problems(settings)) == [key]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("0", 0),
        ("250", 0.25),
        ("250ms", 0.25),
        ("30s", 30),
        ("2H ", 7200),
        ("PT1M", 60),
        ("1d", 86400),
    ],
)
def test_a_duration_is_written_as_in_spring(text, seconds):
    key = "yukta.stop.drain-timeout"
    assert meanings(Settings({key: text}))[key] == timedelta(seconds=seconds)


@pytest.mark.parametrize("source", SOURCES)
def test_lists_and_maps_are_given_item_by_item(load, source):
    given = {
        "yukta.api-keys[2].key": "last",
        "yukta.api-keys[0].name": "ci",
        "yukta.api-keys[0].key": "first",
        "yukta.api-keys[0].role": "OPERATOR",
        "yukta.api-keys[0].sessions": "a,b",
        "yukta.api-keys[1].key": "second",
        "yukta.api-keys[1].sessions[0]": "c,d",
        "yukta.process.allowed-commands[1]": "cat",
        "yukta.process.allowed-commands[0]": "echo",
        "yukta.llm.rate-limit.openai": "60",
        "yukta.var.region": "north",
    }
    found = meanings(load(**{source: given}))
    assert found["yukta.api-keys[*]"] == (
        ApiKey(name="ci", key="first", role="OPERATOR", sessions=("a", "b")),
        ApiKey(name="unnamed", key="second", role="VIEWER", sessions=("c,d",)),
        ApiKey(key="last"),
    )
    assert found["yukta.process.allowed-commands"] == ("echo", "cat")
    assert found["yukta.llm.rate-limit.*"] == {"yukta.llm.rate-limit.openai": 60}
    assert found["yukta.var.*"] == {"yukta.var.region": "north"}


def test_a_comma_within_brackets_does_not_split_a_list(load):
    key = "yukta.llm.deny-input-patterns"
    assert meanings(load(file={key: "a{1,3},[,;]x,(b,c)"}))[key] == ("a{1,3}", "[,;]x", "(b,c)")


def test_a_list_comes_whole_from_one_source(load):
    admin = {"yukta.api-keys[0].key": "old", "yukta.api-keys[0].role": "ADMIN"}
    settings = load(environment={"yukta.api-keys[0].key": "new"}, file=admin)
    assert settings.group(HttpSettings).keys == (ApiKey(key="new", role="VIEWER"),)


def test_the_variables_of_the_java_image_are_read_and_unknown_ones_left_alone(load):
    variables = {"YUKTA_SERVER_ADDRESS": "::1", "YUKTA_LIMITS_MAX_BODY": "4KB", "YUKTA_URL": "x"}
    found = meanings(load(environment=variables, file={"server.address": "localhost"}))
    assert (found["server.address"], found["spring.codec.max-in-memory-size"]) == ("::1", 4096)


@pytest.mark.parametrize("source", ["argument", "property", "file"])
def test_an_unknown_key_of_ours_is_refused_with_the_nearest_and_others_pass(load, source):
    given = {"yukta.execution.max-concurent": "1", "logging.level.root": "INFO"}
    [text] = problems(load(**{source: given})).values()
    assert "max-concurent" in text and "did you mean 'yukta.execution.max-concurrent'" in text


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("--yukta.apikey=hunter2", "yukta.api-key"),
        ("--yukta.api-key=sha256:hunter2", "64 hex digits"),
        ("--yukta.api-key[0]=hunter2", "yukta.api-key"),
        ("--yukta.api-key:hunter2", "--a.b=value"),
        ("--yukta.api-keys=hunter2", "yukta.api-keys"),
        ("--yukta.api-keys[0]=hunter2", "yukta.api-keys"),
        ("--yukta.api-keys[0].kee=hunter2", "did you mean 'key'"),
        ("--yukta.api-keys[0].name=ci", "yukta.api-keys[0].key"),
        ("--yukta.api-keys[3].key=hunter2", "without gaps"),
        ("--yukta.api-keys[0].key=hunter2 --yukta.api-keys[0].role=ROOT", "api-keys[0].role"),
        ("--yukta.api-keys[0].key=hunter2 --yukta.api-keys[0].sessions=", "names no session"),
        ("--yukta.api-keys[0].key=hunter2 --yukta.api-key=hunter2", "the same"),
        ("--yukta.workers.tokn=hunter2", "yukta.workers.token"),
        ("--spring.rsocket.server.port=7000", "NATS"),
        ("-Dspring.rsocket.server.ssl.bundle=hunter2", "NATS"),
        ("--spring.rsocket.server.ssl.client-auth=need", "NATS"),
        ("--server.port=65536", "server.port"),
    ],
)
def test_a_refusal_names_its_cause_and_never_a_credential(arguments, named):
    with pytest.raises(yukta.Invalid) as refused:
        meanings(Settings.load(arguments.split()))
    assert named in str(refused.value) and "hunter2" not in str(refused.value)


def test_no_repr_shows_a_credential():
    secret = ["yukta.api-key", "yukta.mcp.api-key", "yukta.workers.token", "spring.r2dbc.password"]
    settings = Settings(dict.fromkeys(secret, "hunter2") | {"yukta.api-keys[0].key": "hunter22"})
    read = settings.read(groups())
    assert "hunter2" not in repr([settings, read, *map(read.of, groups())])


async def test_one_line_names_the_keys_that_have_no_effect(load, caplog):
    async with yukta.open_engine(":memory:", settings={"yukta.execution.max-concurrent": 1}):
        assert not caplog.messages
    given = {key: sample[0] for key, sample in WITHOUT_EFFECT.items()}
    given |= {"yukta.kv.store-type": "memory", "yukta.session-memory.store-type": "memory"}
    async with yukta.open_engine(":memory:", settings=load(file=given)):
        [line] = caplog.messages
    names = line.partition("no effect: ")[2].split(", ")
    assert sorted(names) == sorted(given)


DATABASE = "spring.r2dbc.url=r2dbc:postgresql://db:5432/yukta"
IN_MEMORY = "yukta.session.store-type=in-memory"


@pytest.mark.parametrize(
    ("given", "location"),
    [
        ("", "~/.yukta/yukta.db"),
        ("yukta.session.store-type=file yukta.session.base-dir=/base", "/base/yukta.db"),
        ("yukta.session.base-dir=", "~/.yukta/yukta.db"),
        ("yukta.store=:memory:\t", ":memory:"),
        ("yukta.store=\t yukta.restart.dir=\t", "~/.yukta/yukta.db"),
        ("yukta.kv.store-type=memory yukta.restart.store-type=memory", "~/.yukta/yukta.db"),
        (f"{IN_MEMORY} yukta.session.base-dir=/base", ":memory:"),
        (f"{IN_MEMORY} yukta.session-memory.dir=/chat", "/chat/yukta.db"),
        ("yukta.session-memory.dir=/chat yukta.restart.dir=/kept", "/kept/yukta.db"),
        ("yukta.restart.dir=/kept yukta.execution-log.dir=/log", "/log/yukta.db"),
        (f"{DATABASE} yukta.execution-log.dir=/log", "postgresql://db:5432/yukta"),
        (
            f"{DATABASE} spring.r2dbc.username=me spring.r2dbc.password=p@ss/:",
            "postgresql://me:p%40ss%2F%3A@db:5432/yukta",
        ),
        (f"{DATABASE} spring.r2dbc.password=pass", "postgresql://:pass@db:5432/yukta"),
        (f"{DATABASE} {IN_MEMORY} yukta.restart.dir=/kept yukta.store=own.db", "own.db"),
    ],
)
def test_the_store_that_the_settings_choose(given, location):
    settings = Settings(dict(each.split("=") for each in given.split(" ") if each))
    assert settings.group(StoreSettings).location() == location


@pytest.mark.parametrize("part", ["session", "restart", "kv", "session-memory"])
def test_postgres_without_a_url_is_refused(part):
    with pytest.raises(yukta.Invalid, match=r"spring\.r2dbc\.url"):
        Settings({f"yukta.{part}.store-type": "postgres"}).group(StoreSettings).location()
