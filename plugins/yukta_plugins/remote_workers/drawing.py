"""Drawing tickets from one JetStream work queue, no faster than slots come free."""

import contextlib
import functools
from collections.abc import Callable

import msgspec
import nats.errors
import trio
from nats.aio.msg import Msg
from nats.js import JetStreamContext, api

from yukta_plugins.remote_workers import wire
from yukta_plugins.remote_workers.link import LINK_ERRORS, RETRY_SECONDS, Link
from yukta_plugins.remote_workers.slots import Slots

_LINGER_SECONDS, _BATCH_SECONDS, _SLOT_SECONDS = 5, 0.02, 0.05
_REDELIVERY_SECONDS, _UNUSED_SECONDS = 2, 3600


async def draw(link: Link, queue: str, slots: Slots, take: Callable[[wire.Ticket], None]) -> None:
    """*take* is called only while there is a free slot."""
    while True:
        try:
            # Anew after a quiet spell, because a queue that has gone looks like an empty one.
            subscription = await link.call(functools.partial(_subscribe, link, queue))
            try:
                await _draw_until_quiet(link, subscription, slots, take)
            finally:
                with trio.move_on_after(1, shield=True), contextlib.suppress(*LINK_ERRORS):
                    await link.call(subscription.unsubscribe)
        except LINK_ERRORS as error:
            if link.is_up:
                link.note_trouble(error)
            await trio.sleep(RETRY_SECONDS)


async def _subscribe(link: Link, queue: str) -> JetStreamContext.PullSubscription:
    if not link.is_up:
        raise ConnectionError
    await link.make_stream()
    stream = link.client.jetstream()
    await stream.add_consumer(
        wire.STREAM,
        durable_name=queue,
        filter_subject=wire.queue_subject(queue),
        ack_policy=api.AckPolicy.EXPLICIT,
        ack_wait=_REDELIVERY_SECONDS,
        inactive_threshold=_UNUSED_SECONDS,
    )
    return await stream.pull_subscribe_bind(queue, wire.STREAM)


async def _draw_until_quiet(
    link: Link,
    subscription: JetStreamContext.PullSubscription,
    slots: Slots,
    take: Callable[[wire.Ticket], None],
) -> None:
    backlog = 0
    while True:
        await slots.wait_until_free()
        # `fetch` waits for its whole batch, so it is asked only for what is known to be there.
        count = max(1, min(slots.free, backlog))
        seconds = _LINGER_SECONDS if count == 1 else _BATCH_SECONDS
        try:
            messages = await link.call(functools.partial(subscription.fetch, count, seconds))
        except (nats.errors.TimeoutError, TimeoutError):
            if count == 1:
                return
            backlog = 0
            continue
        backlog = messages[-1].metadata.num_pending
        deadline = trio.current_time() + _SLOT_SECONDS
        for message in messages:
            if not slots.free:  # another queue's ticket came first
                with trio.move_on_at(deadline):
                    await slots.wait_until_free()
            _settle(link, message, take if slots.free else None)


def _settle(link: Link, message: Msg, take: Callable[[wire.Ticket], None] | None) -> None:
    link.publish(message.reply, Msg.Ack.Nak if take is None else Msg.Ack.Ack)
    if take is not None:
        with contextlib.suppress(msgspec.DecodeError):
            take(wire.read_ticket(message.data))
