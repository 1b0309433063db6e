"""Drives ctxbox with the official MCP Python SDK. Run from the repository's root, with the binary as the argument."""

import asyncio
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

COUNT_AUTHORS = """
import collections, subprocess
names = subprocess.check_output(["git", "log", "-500", "--format=%an"], text=True).splitlines()
print(len(names), *(f"{name}={count}" for name, count in sorted(collections.Counter(names).items())))
"""


def make_history(folder):
    """600 commits. Of the last 500, every fifth is the second author's."""
    commits = "".join(
        f"commit refs/heads/main\ncommitter {'second' if n % 5 == 0 else 'first'} <a@example.com> {n + 1} +0000\ndata 1\nx\n"
        for n in range(600)
    )
    subprocess.run(["git", "init", "-q", "-b", "main", folder], check=True)
    subprocess.run(["git", "-C", folder, "fast-import", "--quiet"], input=commits, text=True, check=True)


async def execute(project, data, language, code):
    binary = str(Path(sys.argv[1]).resolve())
    environment = os.environ | {"CTXBOX_DIR": data, "CTXBOX_PROJECT_DIR": project}
    async with (
        stdio_client(StdioServerParameters(command=binary, env=environment)) as streams,
        ClientSession(*streams) as session,
    ):
        await session.initialize()
        names = {tool.name for tool in (await session.list_tools()).tools}
        assert {"ctx_execute", "ctx_search", "ctx_read"} <= names, names
        result = await session.call_tool("ctx_execute", {"language": language, "code": code})
        print(result.content[0].text)
        return result.content[0].text


async def main():
    with tempfile.TemporaryDirectory() as scratch:
        history, data = f"{scratch}/history", f"{scratch}/data"
        make_history(history)
        assert await execute(history, data, "python", COUNT_AUTHORS) == "500 first=400 second=100\n"
        tests = "CARGO_INCREMENTAL=0 cargo test --offline --lib pattern:: 2>&1"
        assert re.search(r"test result: ok. [1-9]", await execute(os.getcwd(), data, "shell", tests))


asyncio.run(main())
