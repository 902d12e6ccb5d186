"""Builds a random workflow and, step by step, the plain lists of what each step should emit."""

import trio

import yukta


class RandomGraph:
    def __init__(self, random, sizes=(0, 1, 3, 3, 40, 700)):
        self.random, self.sizes, self.flow = random, sizes, yukta.Workflow("flow")
        self.calls = []  # the idempotency key of each call that is not pure
        points, used = [(self.flow.input, [1])], set()
        for _ in range(random.randint(1, 10)):
            grow = random.choice([self.expand, self.single, self.merge, self.total, self.join])
            chosen = random.sample(range(len(points)), min(2, len(points)))
            chosen = chosen if grow == self.merge else chosen[:1]
            used.update(chosen)
            points.append(grow(*(points[index] for index in chosen)))
        self.expected = {}
        for index, (step, values) in enumerate(points):
            if index not in used or random.random() < 0.2:
                step.output(f"out{index}")
                self.expected[f"out{index}"] = sorted(values)

    async def results_of(self, run):
        return {terminal: sorted(await run.results(terminal)) for terminal in self.expected}

    def then(self, step, function, many=False, **options):
        """Add *function* as a node of a random kind."""
        kind, calls = self.random.choice(["pure", "thread", "async", "yielding"]), self.calls

        def plain(value):
            return function(value)

        def plain_many(value):
            yield from function(value)

        def threaded(value, ctx):
            calls.append(ctx.idempotency_key)
            return function(value)

        async def awaited(value, ctx):
            for _ in range(len(str(value)) % 3 if kind == "yielding" else 0):
                await trio.sleep(0)
            return threaded(value, ctx)

        async def awaited_many(value, ctx):
            for item in await awaited(value, ctx):
                yield item

        if kind == "pure":
            node = yukta.node(pure=True, **options)(plain_many if many else plain)
        else:
            single, multiple = (
                (threaded, plain_many) if kind == "thread" else (awaited, awaited_many)
            )
            concurrency = self.random.choice([1, 1, 4])
            node = yukta.node(concurrency=concurrency, **options)(multiple if many else single)
        return step.then(node, id=f"n{len(self.flow.functions)}")

    def expand(self, point):
        step, values = point
        size = self.random.choice(self.sizes) if len(values) < 4 else 2

        def items(value):
            return [value + offset for offset in range(size)]

        return self.then(step, items, many=True), [item for v in values for item in items(v)]

    def one_to_one(self, step):
        """A step that maps, filters, routes or fails, and its plain twin, where None is a drop."""
        factor, how = (
            self.random.randint(2, 5),
            self.random.choice(["map", "skip", "route", "fail"]),
        )

        def function(value):
            if how == "map" or value % factor:
                return value * factor % 1009
            if how == "fail":
                raise ValueError
            return yukta.SKIP if how == "skip" else yukta.Route("aside", value)

        added = self.then(step, function, ports=["aside"] if how == "route" else [])
        if how in ("route", "fail"):
            (added.errors if how == "fail" else added.port("aside")).output()
        return added, lambda v: None if how != "map" and not v % factor else v * factor % 1009

    def single(self, point):
        step, twin = self.one_to_one(point[0])
        return step, [value for value in map(twin, point[1]) if value is not None]

    def merge(self, *points):
        merged = self.then(yukta.merge(*(step for step, _ in points)), abs)
        return merged, [value for _, values in points for value in values]

    def total(self, point):
        step, values = point
        if self.random.random() < 0.5:
            return self.then(step.collect(), sum), [sum(values)]
        sizes = [len(values[start : start + 3]) for start in range(0, len(values), 3)]
        return self.then(step.batch(3), len), sizes

    def paired(self, step, depth):
        """A join of random paths from *step*, summed by position, and its plain twin."""
        paths = [self.path(step, depth) for _ in range(self.random.randint(2, 3))]

        def weigh(parts):
            return sum(place * (7 if part is None else part) for place, part in enumerate(parts, 1))

        joined = self.then(yukta.join(*(end for end, _ in paths)), weigh)
        return joined, lambda value: weigh([twin(value) for _, twin in paths])

    def path(self, step, depth):
        twins = []
        for _ in range(self.random.randint(1, 2)):
            nested = depth and self.random.random() < 0.25
            step, twin = self.paired(step, depth - 1) if nested else self.one_to_one(step)
            twins.append(twin)

        def through(value):
            for twin in twins:
                value = None if value is None else twin(value)
            return value

        return step, through

    def join(self, point):
        step, twin = self.paired(point[0], depth=1)
        return step, list(map(twin, point[1]))
