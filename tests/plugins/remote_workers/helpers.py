import trio

from tests.nats_server import PATIENCE


async def until(condition):
    with trio.fail_after(PATIENCE):
        while not (found := condition()):
            await trio.sleep(0.005)
    return found


def notes(folder):
    return (folder / "notes").read_text().splitlines() if (folder / "notes").exists() else []


async def lines(run):
    return [each.text async for each in run.logs()]
