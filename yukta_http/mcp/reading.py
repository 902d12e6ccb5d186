"""What an agent reads besides the replies of tools: guides, prompts and resources."""

from importlib.resources import files

import msgspec

from yukta import Execution
from yukta_http.binding import find_run
from yukta_http.call import Call
from yukta_http.mcp.logs import read_log
from yukta_http.mcp.records import NOTICE
from yukta_http.routes.runs import get_run

TEXTS = {
    page.name.removesuffix(".md"): page.read_text("utf-8")
    for page in (files("yukta_http.mcp") / "texts").iterdir()
}
_PROMPT_LINES, _RESOURCE_LINES = 100, 1000


def session_guide(call: Call) -> str:
    summaries = (
        f"- `{each.type}` ({each.role.lower()}): {each.description.partition(chr(10))[0]}"
        for each in call.engine.catalogue()
    )
    return "\n".join([TEXTS["sessions"], "## The node types of this server\n", *summaries])


def session_prompt(call: Call) -> str:
    return f"{TEXTS['prompt-session']}\n{session_guide(call)}"


async def debug_prompt(call: Call, session_id: str, execution_id: str) -> str:
    run = await _own_run(call, session_id, execution_id)
    log = await read_log(run, tail=_PROMPT_LINES)
    # As JSON, no line of the log can pass for a part of the prompt.
    facts = msgspec.json.encode({"status": await get_run(run), "log": log})
    return f"{TEXTS['prompt-debug']}\n{msgspec.json.format(facts, indent=1).decode()}"


async def log_text(call: Call, session_id: str, execution_id: str) -> str:
    log = await read_log(await _own_run(call, session_id, execution_id), tail=_RESOURCE_LINES)
    left_out = f"{log.omitted_lines} earlier lines are left out; get_execution_logs reads them."
    return "\n".join([NOTICE, *[left_out] * bool(log.omitted_lines), "", *log.lines])


async def _own_run(call: Call, session_id: str, execution_id: str) -> Execution:
    call.caller.require_session(session_id)
    return await find_run(call, session_id, execution_id)
