"""An MCP server for tests: on stdio, or over HTTP on a loopback port that it prints."""

import os
import socket
import sys
import time
from pathlib import Path

import uvicorn
from mcp.server.mcpserver import MCPServer

server = MCPServer("test")


@server.tool()
def whoami() -> str:
    return f"{os.getpid()} {os.environ.get('MARK')} {os.environ.get('OWN')}"


@server.tool()
def fail() -> str:
    raise ValueError("no")


@server.tool()
def die() -> str:
    os._exit(1)


@server.tool()
def hang() -> str:
    Path("pid").write_text(str(os.getpid()))
    time.sleep(60)
    return "late"


def serve_http(app):
    async def guarded(scope, receive, send):
        if scope["type"] == "http" and (b"x-token", b"dummy") not in scope["headers"]:
            await send({"type": "http.response.start", "status": 401, "headers": []})
            await send({"type": "http.response.body", "body": b""})
        else:
            await app(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(guarded, log_level="error")).run([listener])


if __name__ == "__main__":
    if sys.argv[1:]:
        serve_http(server.sse_app() if sys.argv[1] == "sse" else server.streamable_http_app())
    else:
        server.run()
