"""A saga: `python examples/saga.py`. When a trip cannot be paid, its bookings are undone."""

from dataclasses import dataclass, field
from typing import Any

import yukta


@dataclass
class Trip:
    id: str
    credit: int
    cost: int = 0


@dataclass
class Supplier:
    """Stands for another company's service. Either call may be repeated without harm."""

    product: str
    price: int
    booked: set[str] = field(default_factory=set)

    def book(self, trip: Trip) -> Trip:
        self.booked.add(trip.id)
        print(f"{trip.id}: booked a {self.product}")
        return Trip(trip.id, trip.credit, trip.cost + self.price)

    def cancel(self, done: dict[str, Any]) -> None:
        self.booked.discard(id := done["input"]["id"])
        print(f"{id}: cancelled the {self.product}")


airline, hotel = Supplier("seat", 300), Supplier("room", 200)


@yukta.node(attempts=3, undo=airline.cancel)
def book_flight(trip: Trip) -> Trip:
    return airline.book(trip)


@yukta.node(attempts=3, undo=hotel.cancel)
def book_room(trip: Trip) -> Trip:
    return hotel.book(trip)


def charge(trip: Trip) -> int:
    if trip.cost > trip.credit:
        raise ValueError(f"{trip.cost} is over the card's limit")
    return trip.cost


flow = yukta.Workflow[Trip]("trip")
flow.input.then(book_flight).then(book_room).then(charge).output()

if __name__ == "__main__":
    for trip in Trip("lisbon", credit=800), Trip("oslo", credit=400):
        try:
            print(f"{trip.id}: paid {flow.run(trip)}")
        except yukta.ExecutionFailed as failed:  # raised once the undoing is over
            print(f"{trip.id}: {failed.node} failed")
    print("seats:", *airline.booked, "rooms:", *hotel.booked)
