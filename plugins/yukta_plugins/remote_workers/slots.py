"""A worker's capacity."""

import trio


class Slots:
    def __init__(self, capacity: int) -> None:
        self.capacity, self.used = capacity, 0
        self._freed = trio.lowlevel.ParkingLot()

    @property
    def free(self) -> int:
        return self.capacity - self.used

    def release(self) -> None:
        self.used -= 1
        self._freed.unpark_all()

    async def wait_until_free(self, count: int = 1) -> None:
        while self.free < count:
            await self._freed.park()
