"""The tools of a node's MCP servers, named `mcp__SERVER__TOOL`."""

import asyncio
import json
import os
import re
import tempfile
from contextlib import AsyncExitStack
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from wf.errors import install_command
from wf.language.plan import Json
from wf.providers import events
from wf.providers.anthropic.tool_schemas import acceptable
from wf.providers.anthropic.toolbox import Result, Tool
from wf.providers.protocol import AgentRequest, Emit, ProviderError

if TYPE_CHECKING:
    from mcp import Client

_START_TIMEOUT_SECONDS = 120
_CALL_TIMEOUT_SECONDS = 600
_MAX_NAME = 128


async def connect(request: AgentRequest, stack: AsyncExitStack, emit: Emit) -> list[Tool]:
    """Starts every server; closing `stack` stops them. One that fails to start fails the call before any spend."""
    try:
        await asyncio.to_thread(import_module, "mcp")
    except ImportError as error:
        raise ProviderError("misconfigured", f"MCP servers need the mcp extra: {install_command('mcp')}") from error
    servers = [_Server(name, config, request) for name, config in request.mcp_servers.items()]
    stack.push_async_callback(_stop, servers)
    tools = []
    for server in servers:
        try:
            tools += await server.tools()
        except ProviderError as error:
            emit(events.mcp_server_status(server.name, "failed", error.evidence))
            raise
        emit(events.mcp_server_status(server.name, "connected"))
    return tools


async def _stop(servers: list["_Server"]) -> None:
    await asyncio.gather(*(server.stop() for server in servers))


class _Server:
    """A connection lives in a task of its own: the SDK cancels the task that holds a connection when it breaks."""

    def __init__(self, name: str, config: Json, request: AgentRequest) -> None:
        self.name = name
        self._config = config
        self._request = request
        self._fault = "the connection closed"
        self._tools: asyncio.Future[list[Tool]] = asyncio.get_running_loop().create_future()
        self._stopping = asyncio.Event()
        self._task = asyncio.create_task(self._serve())

    async def tools(self) -> list[Tool]:
        either: list[asyncio.Future[Any]] = [self._tools, self._task]
        await asyncio.wait(either, timeout=_START_TIMEOUT_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        if self._tools.done():
            return self._tools.result()
        if not self._task.done():
            raise ProviderError("transient", f"MCP server '{self.name}' gave no answer in {_START_TIMEOUT_SECONDS} s")
        failure = f"MCP server '{self.name}' did not start: {self._fault}"
        raise ProviderError("misconfigured" if "command" in self._config else "transient", failure)

    async def stop(self) -> None:
        self._stopping.set()
        if not self._tools.done():
            self._task.cancel()
        await asyncio.wait([self._task])

    async def _serve(self) -> None:
        from mcp import Client

        with tempfile.TemporaryFile("a+", encoding="utf-8") as log:
            try:
                async with AsyncExitStack() as stack:
                    client = await stack.enter_async_context(Client(await self._transport(stack, log)))
                    self._tools.set_result(await self._list(client))
                    await self._stopping.wait()
            except Exception as error:
                size = os.fstat(log.fileno()).st_size
                last_words = os.pread(log.fileno(), 1000, max(0, size - 1000)).decode(errors="replace")
                self._fault = f"{_describe(error)}\n{last_words}".strip()

    async def _transport(self, stack: AsyncExitStack, log: Any) -> Any:
        import httpx2
        from mcp.client.sse import sse_client
        from mcp.client.stdio import StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client

        config = self._config
        if "command" in config:
            argv, env = [config["command"], *config.get("args", [])], self._request.env
            if sandbox := self._request.sandbox:
                argv, env = sandbox.wrap(argv), sandbox.env
            env = {**env, **config.get("env", {})}
            program = StdioServerParameters(command=argv[0], args=argv[1:], env=env, cwd=self._request.cwd)
            return stdio_client(program, errlog=log)
        if config.get("type") == "sse":
            return sse_client(config["url"], headers=config.get("headers"), sse_read_timeout=_CALL_TIMEOUT_SECONDS)
        http = httpx2.AsyncClient(headers=config.get("headers"), timeout=httpx2.Timeout(None, connect=15))
        return streamable_http_client(config["url"], http_client=await stack.enter_async_context(http))

    async def _list(self, client: "Client") -> list[Tool]:
        tools, cursor = [], None
        while True:
            page = await client.list_tools(cursor=cursor)
            for tool in page.tools:
                name = re.sub(r"[^\w-]", "_", f"mcp__{self.name}__{tool.name}", flags=re.ASCII)[:_MAX_NAME]
                run = partial(self._call, client, tool.name)
                tools.append(Tool(name, *acceptable(tool.description or tool.name, tool.input_schema), run))
            if not (cursor := page.next_cursor):
                return tools

    async def _call(self, client: "Client", name: str, arguments: dict[str, Json]) -> Result:
        try:
            async with asyncio.timeout(_CALL_TIMEOUT_SECONDS):
                reply = await client.call_tool(name, arguments)
        except Exception as error:
            fault = self._fault if self._task.done() else _describe(error)
            return Result(f"MCP server '{self.name}' failed: {fault}", failed=True)
        return _result(reply)


def _result(reply: Any) -> Result:
    texts, images = [], []
    for item in reply.content:
        if item.type == "text":
            texts.append(item.text)
        elif item.type == "resource" and hasattr(item.resource, "text"):
            texts.append(item.resource.text)
        elif item.type == "resource_link":
            texts.append(str(item.uri))
        elif item.type == "image":
            source = {"type": "base64", "media_type": item.mime_type, "data": item.data}
            images.append({"type": "image", "source": source})
        else:
            texts.append(f"[{item.type} content that cannot be shown]")
    if not reply.content and reply.structured_content is not None:
        texts.append(json.dumps(reply.structured_content))
    # The API takes only text in a failed result.
    return Result("\n".join(texts), failed=reply.is_error, attachments=() if reply.is_error else images)


def _describe(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__
