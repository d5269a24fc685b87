"""The tool registry, MCP clients and the built-in tools."""
