"""A stockroom, as an MCP server on stdio."""

from mcp.server.mcpserver import MCPServer

STOCK = {"M6-bolt": 140, "M6-nut": 12}

server = MCPServer("stockroom")


@server.tool()
def stock_level(part: str) -> str:
    """Say how many of a part are in stock. Parts have names such as M6-bolt."""
    return f"{STOCK[part]} of {part}" if part in STOCK else f"No such part. There are: {', '.join(STOCK)}"


@server.tool()
def write_off(part: str) -> str:
    """Remove all of a part from the books."""
    return f"Wrote off {STOCK.pop(part, 0)} of {part}"


server.run()
