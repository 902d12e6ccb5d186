"""A Yukta plugin: the node type WORD_COUNT, and a supervisor that holds runs to a word budget."""

from collections import Counter
from collections.abc import AsyncIterator

import attrs

from yukta import events
from yukta.plugin import (
    Action,
    BadInput,
    Command,
    Context,
    Message,
    Processor,
    Send,
    SettingGroups,
    Supervisor,
    Traits,
    doc,
    hookimpl,
    setting,
)


@attrs.frozen
class WordCount(Processor):
    """Counts the words of a text, and gives `{"words": n}`."""

    type_name = "WORD_COUNT"
    min_length: int = attrs.field(
        default=1, validator=attrs.validators.ge(1), metadata=doc("Shorter words do not count")
    )

    def traits(self) -> Traits:
        return Traits(pure=True)

    def process(self, message: Message, ctx: Context) -> dict[str, int]:
        if not isinstance(message.payload, str):
            raise BadInput(f"WORD_COUNT takes text, not {type(message.payload).__name__}")
        return {"words": sum(len(word) >= self.min_length for word in message.payload.split())}


@attrs.frozen
class WordSettings:
    budget: int | None = attrs.field(
        default=None, metadata=setting("yukta.words.budget", "A run that counts more is stopped")
    )


class WordBudget(Supervisor):
    id = "word-budget"
    event_types = (events.WorkSucceeded, events.RunOver)

    def __init__(self, budget: int) -> None:
        self._budget, self._spent = budget, Counter[str]()

    async def watch(self, feed: AsyncIterator[events.Event], send: Send) -> None:
        async for event in feed:
            match event:
                case events.RunOver(execution_id=run):
                    del self._spent[run]
                case events.WorkSucceeded(execution_id=run, module="WORD_COUNT", outputs=[count]):
                    before = self._spent[run]
                    self._spent[run] += count["words"]
                    if before <= self._budget < self._spent[run]:
                        reason = f"more than {self._budget} words"
                        await send(Command(Action.STOP_WORKFLOW, run, mode="CANCEL", reason=reason))


@hookimpl
def yukta_node_types() -> list[type[Processor]]:
    return [WordCount]


@hookimpl
def yukta_settings() -> type:
    return WordSettings


@hookimpl
def yukta_supervisors(settings: SettingGroups) -> list[Supervisor]:
    budget = settings.of(WordSettings).budget
    return [] if budget is None else [WordBudget(budget)]
