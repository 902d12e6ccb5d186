"""SPLITTER: one message for each item of a list."""

from collections.abc import Iterator, Mapping
from typing import Any

import attrs
from attrs.validators import gt

from yukta.expressions import Expression
from yukta.plugin import BadInput, Context, Json, Message, Traits, doc
from yukta_plugins.routing.fallible import Fallible


def _expressions(texts: Mapping[str, str | Expression]) -> dict[str, Expression]:
    return {key: Expression(text) for key, text in texts.items()}


@attrs.frozen(kw_only=True)
class Splitter(Fallible):
    """Emits each item of a list as a new message, in order.

    A child has its parent's metadata and priority, a `sequenceNumber` from 1 and a `sequenceSize`.
    Its `correlationId`, `sequenceId` and metadata `parentId` are the parent's id.
    """

    type_name = "SPLITTER"

    items_path: Expression = attrs.field(
        converter=Expression,
        metadata=doc("Gives the list. Null is an error, and any other value is one item"),
    )
    header_mapping: dict[str, Expression] = attrs.field(
        factory=dict,
        converter=_expressions,
        metadata=doc(
            "`{metadata key: expression}`, evaluated on the parent and set on each child. Null is"
            " an error. With `strictMode: false` an entry that fails is skipped"
        ),
    )
    parallel: bool = attrs.field(
        default=True, metadata=doc("Has no effect: parents are split one after another")
    )
    concurrency: int = attrs.field(
        default=1024, validator=gt(0), metadata=doc("Has no effect, like `parallel`")
    )

    def traits(self) -> Traits:
        # Splitting never waits, so several parents at once would only cost time and memory.
        return Traits(ports=self.with_error_port("default"), pure=True, splits=True)

    def process(self, message: Message, ctx: Context) -> Iterator[Any]:
        try:
            found = _not_null(self.items_path, message)
            headers = self._headers(message)
        except BadInput as error:
            yield self.failed(message, error)
            return
        items, parent_id = found if isinstance(found, list) else [found], message.id
        child = message.derive(
            None,
            metadata=message.metadata | {"parentId": parent_id} | headers,
            correlationId=parent_id,
            sequenceId=parent_id,
            sequenceSize=len(items),
        )
        for number, item in enumerate(items, 1):
            yield child.replace(item, sequenceNumber=number)

    def _headers(self, message: Message) -> dict[str, Json]:
        headers = {}
        for key, expression in self.header_mapping.items():
            try:
                headers[key] = _not_null(expression, message)
            except BadInput:
                if not self.is_lenient:
                    raise
        return headers


def _not_null(expression: Expression, message: Message) -> Json:
    if (value := expression.evaluate(message)) is None:
        raise BadInput(f'"{expression.text}" gave null')
    return value
