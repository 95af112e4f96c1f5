#!/usr/bin/env python3
"""Calls `leasefs mcp` with the official Python client: mcp_client.py MODE TOOL ARGUMENTS_JSON."""

import asyncio
import json
import sys

from mcp import Client, StdioServerParameters


async def main(mode: str, tool: str, arguments: str) -> None:
    server = StdioServerParameters(command="leasefs", args=["mcp"])
    async with Client(server, mode=mode) as client:
        listed = await client.list_tools()
        result = await client.call_tool(tool, json.loads(arguments))
        seen = {
            "protocol": client.protocol_version,
            "tools": [entry.name for entry in listed.tools],
            "result": result.model_dump(mode="json", by_alias=True),
        }
        print(json.dumps(seen))


asyncio.run(main(*sys.argv[1:]))
