"""An MCP server over streamable HTTP on 127.0.0.1. Usage: server.py PORT FOLDER"""

import socket
import sys
from pathlib import Path

import anyio
import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("peer", log_level="WARNING")


def note(word: str) -> None:
    with Path(sys.argv[2], "log").open("a") as log:
        print(word, file=log)


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


@server.tool()
async def wait() -> None:
    """Waits until it is cancelled."""
    note("started")
    try:
        await anyio.sleep_forever()
    finally:
        note("cancelled")


listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
print(listener.getsockname()[1], flush=True)
config = uvicorn.Config(server.streamable_http_app(), log_level="warning")
uvicorn.Server(config).run(sockets=[listener])
