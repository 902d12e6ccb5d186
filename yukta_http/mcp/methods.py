"""The protocol's methods, on the SDK's server."""

import contextlib
import inspect
import re
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any
from urllib.parse import unquote

import msgspec
from mcp import MCPError, types
from mcp.server import ServerRequestContext
from mcp.server.lowlevel import Server

from yukta.plugin import nearest
from yukta_http.call import SCOPE_KEY, Call
from yukta_http.envelope import FieldError, Refusal, refusal_for
from yukta_http.mcp import reading
from yukta_http.mcp.tools import TOOLS, authorise

Context = ServerRequestContext[Any, Any]

_MOST_ERRORS = 50
_LOGS = "yukta://sessions/{sessionId}/executions/{executionId}/logs"
_LOGS_PATTERN = re.compile(re.sub(r"\{\w+\}", "([^/]+)", _LOGS))
_PAGES = {
    "yukta://overview": ("overview", "What Yukta is, and which tools do what"),
    "yukta://architecture": ("architecture", "How runs are stored, steered and recovered"),
}
_LISTED_TOOLS = [
    types.Tool(
        name=name,
        description=f"{inspect.getdoc(tool.handler)} Needs the role {tool.role.name}.",
        input_schema=tool.schema,
        annotations=types.ToolAnnotations(
            read_only_hint=not tool.changes, destructive_hint=tool.destroys
        ),
    )
    for name, tool in TOOLS.items()
]
_PROMPTS = [
    types.Prompt(
        name="debug-workflow",
        description="Find out why a run failed or is stuck, from its status and its log",
        arguments=[
            types.PromptArgument(name="sessionId", required=True),
            types.PromptArgument(name="executionId", required=True),
        ],
    ),
    types.Prompt(name="create-session-config", description="Write a session, and save it"),
]


def _call_of(ctx: Context) -> Call:
    assert ctx.request is not None
    call: Call = ctx.request.scope[SCOPE_KEY]
    return call


def _text_of(error: Exception) -> str:
    """As REST would put it, and so without the text of an unexpected exception."""

    def line(each: FieldError) -> str:
        place = " > ".join(filter(None, (each.workflow_id, each.node_id, each.field)))
        return f"- {place}: {each.message}"

    refusal = refusal_for(error)
    lines = [refusal.message, *map(line, refusal.errors[:_MOST_ERRORS])]
    if (more := len(refusal.errors) - _MOST_ERRORS) > 0:
        lines.append(f"- and {more} more")
    return "\n".join(lines)


@contextlib.contextmanager
def _as_protocol_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        refusal = refusal_for(error)
        code = types.INVALID_PARAMS if refusal.status < 500 else types.INTERNAL_ERROR
        raise MCPError(code=code, message=_text_of(refusal)) from None


async def _list_tools(ctx: Context, params: object) -> types.ListToolsResult:
    return types.ListToolsResult(tools=_LISTED_TOOLS)


async def _call_tool(ctx: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
    call, name, arguments = _call_of(ctx), params.name, params.arguments or {}
    try:
        authorise(call.caller, name, arguments)  # the SDK reads some JSON that the door does not
        if name not in TOOLS:
            raise Refusal(404, f"No tool is named {name!r:.80}{nearest(name, TOOLS)}")
        reply = msgspec.json.encode(await TOOLS[name].call(call, arguments))
    except Exception as error:
        return types.CallToolResult(
            content=[types.TextContent(text=_text_of(error))], is_error=True
        )
    return types.CallToolResult(
        content=[types.TextContent(text=reply.decode())],
        structured_content=msgspec.json.decode(reply),
    )


async def _list_prompts(ctx: Context, params: object) -> types.ListPromptsResult:
    return types.ListPromptsResult(prompts=_PROMPTS)


async def _get_prompt(ctx: Context, params: types.GetPromptRequestParams) -> types.GetPromptResult:
    with _as_protocol_error():
        match params.name, params.arguments:
            case "create-session-config", _:
                text = reading.session_prompt(_call_of(ctx))
            case "debug-workflow", {"sessionId": session_id, "executionId": execution_id}:
                text = await reading.debug_prompt(_call_of(ctx), session_id, execution_id)
            case "debug-workflow", _:
                raise Refusal(400, "The prompt needs a sessionId and an executionId")
            case _:
                raise Refusal(404, f"No prompt is named {params.name!r:.80}")
    message = types.PromptMessage(role="user", content=types.TextContent(text=text))
    return types.GetPromptResult(messages=[message])


async def _list_resources(ctx: Context, params: object) -> types.ListResourcesResult:
    return types.ListResourcesResult(
        resources=[
            types.Resource(uri=uri, name=name, description=about, mime_type="text/markdown")
            for uri, (name, about) in _PAGES.items()
        ]
    )


async def _list_templates(ctx: Context, params: object) -> types.ListResourceTemplatesResult:
    logs = types.ResourceTemplate(
        uri_template=_LOGS,
        name="execution-logs",
        description="The newest lines of a run's log",
        mime_type="text/plain",
    )
    return types.ListResourceTemplatesResult(resource_templates=[logs])


async def _read_resource(
    ctx: Context, params: types.ReadResourceRequestParams
) -> types.ReadResourceResult:
    with _as_protocol_error():
        if params.uri in _PAGES:
            text, kind = reading.TEXTS[_PAGES[params.uri][0]], "text/markdown"
        elif ids := _LOGS_PATTERN.fullmatch(params.uri):
            text = await reading.log_text(_call_of(ctx), unquote(ids[1]), unquote(ids[2]))
            kind = "text/plain"
        else:
            raise Refusal(404, f"No resource has the URI {params.uri!r:.200}")
    contents = types.TextResourceContents(uri=params.uri, text=text, mime_type=kind)
    return types.ReadResourceResult(contents=[contents])


SERVER: Server[Any] = Server(
    "yukta",
    version=version("yukta"),
    instructions=reading.TEXTS["overview"],
    get_tool_input_schema=lambda name: None,  # no argument is mirrored in a header
    on_list_tools=_list_tools,
    on_call_tool=_call_tool,
    on_list_prompts=_list_prompts,
    on_get_prompt=_get_prompt,
    on_list_resources=_list_resources,
    on_list_resource_templates=_list_templates,
    on_read_resource=_read_resource,
)
