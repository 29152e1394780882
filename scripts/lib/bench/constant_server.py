"""The sidecar's constant tool on the Python SDK's server. With the argument "tuned": no sessions, and plain JSON."""

import socket
import sys

import uvicorn
from mcp.server.mcpserver import MCPServer

server = MCPServer("constant", log_level="ERROR")


@server.tool(structured_output=False)
async def get_html_element_name() -> str:
    return "<table>"


listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print(f"serving MCP at http://127.0.0.1:{listener.getsockname()[1]}/mcp", file=sys.stderr, flush=True)
tuned = sys.argv[1:] == ["tuned"]
app = server.streamable_http_app(stateless_http=tuned, json_response=tuned)
uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
