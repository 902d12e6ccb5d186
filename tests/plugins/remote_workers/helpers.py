def notes(folder):
    return (folder / "notes").read_text().splitlines() if (folder / "notes").exists() else []


async def lines(run):
    return [each.text async for each in run.logs()]
