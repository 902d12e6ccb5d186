"""What `strictMode` and `errorPort` mean, for every node type that has both."""

import attrs

from yukta import Skip
from yukta.plugin import SKIP, BadInput, Message, Processor, Route, doc
from yukta_plugins.routing.ports import optional_port


@attrs.frozen(kw_only=True)
class Fallible(Processor):
    strict_mode: bool = attrs.field(
        default=True, metadata=doc("An evaluation error fails the message; `false` drops it")
    )
    error_port: str | None = attrs.field(
        default=None,
        validator=optional_port,
        metadata=doc(
            "A port that gets the input after an evaluation error, with `failureReason` and"
            " `exceptionDetail`, whatever `strictMode` is"
        ),
    )

    @property
    def is_lenient(self) -> bool:
        """Whether errors are passed over."""
        return not (self.strict_mode or self.error_port)

    def with_error_port(self, *ports: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*ports, self.error_port) if self.error_port else ports))

    def failed(self, message: Message, error: BadInput) -> Route | Skip:
        """The outcome for a *message* that could not be evaluated. Strict mode raises *error*."""
        if self.error_port:
            reason = f"{self.type_name} evaluation failed"
            marked = message.replace(failureReason=reason, exceptionDetail=str(error))
            return Route(self.error_port, marked)
        if self.strict_mode:
            raise error
        return SKIP
