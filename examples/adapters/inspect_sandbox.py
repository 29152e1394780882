"""A sandbox for Inspect, on the REST API of `mcpsidecar serve`.

Import this file in your task's, and write `sandbox=("mcpsidecar", TEMPLATE)`. MCPSIDECAR_URL and MCP_AUTH_TOKEN say where
the server is.
"""

import asyncio
import json
import os
import posixpath
from typing import Any, Literal, overload

import httpx
from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    sandboxenv,
)
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

FILE_ERRORS = {
    "no_such_file": FileNotFoundError,
    "permission_denied": PermissionError,
    "is_a_folder": IsADirectoryError,
}
PIECE = 1 << 20


def url_of(path: str) -> str:
    return os.environ.get("MCPSIDECAR_URL", "http://localhost:8080") + path


def authorization() -> dict[str, str]:
    return {"Authorization": "Bearer " + os.environ.get("MCP_AUTH_TOKEN", "none")}


async def request(method: str, path: str, **options: Any) -> httpx.Response:  # noqa: ANN401
    async with httpx.AsyncClient(headers=authorization(), timeout=None) as client:
        response = await client.request(method, url_of(path), **options)
    if response.is_error:
        error = response.json()["error"]
        kind = FILE_ERRORS.get(error["code"], RuntimeError)
        raise kind(error["message"] + (": it is a directory" if kind is IsADirectoryError else ""))
    return response


@sandboxenv(name="mcpsidecar")
class McpsidecarSandbox(SandboxEnvironment):
    def __init__(self, session: dict[str, Any]) -> None:
        super().__init__()
        self.session = session
        self.path = "/sessions/" + session["id"]

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        return {"default": cls((await request("POST", "/sessions", json={"image": config or "base"})).json())}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for each in environments.values():
            await request("DELETE", each.as_type(cls).path)

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        if user not in (None, "sandbox"):
            return ExecResult(False, 1, "", f"a session has one user, and it is not {user}")
        folder = posixpath.normpath(posixpath.join(self.session["workdir"], cwd or ""))
        order = {"command": cmd, "cwd": folder, "env": env, "timeout": timeout or self.session["max_timeout"]}
        ending, stdout, stderr = await self.converse(order, input.encode() if isinstance(input, str) else input or b"")
        if ending["outcome"] == "timeout":
            raise TimeoutError(ending["detail"])
        if ending["outcome"] == "sandbox_lost":
            raise RuntimeError(ending["detail"])
        if (ending["outcome"], ending["exit_code"]) == ("not_started", 126):
            raise PermissionError(ending["detail"])
        detail = ending.get("detail", "") if ending["outcome"] != "signaled" else ""
        return ExecResult(ending["exit_code"] == 0, ending["exit_code"], stdout, stderr + detail)

    async def converse(self, order: dict[str, Any], data: bytes) -> tuple[dict[str, Any], str, str]:
        """Over the WebSocket, which takes input of any size."""
        output = {"stdout": "", "stderr": ""}
        url = url_of(self.path + "/exec").replace("http", "ws", 1)
        async with connect(url, additional_headers=authorization(), ping_timeout=None) as socket:

            async def feed() -> None:
                try:
                    for start in range(0, len(data), PIECE):
                        await socket.send(data[start : start + PIECE])
                    await socket.send(json.dumps({"type": "eof"}))
                except ConnectionClosed:
                    pass

            await socket.send(json.dumps(order))
            feeding = asyncio.create_task(feed())
            while (message := json.loads(await socket.recv()))["type"] in output:
                joined = output[message["type"]] + message["text"]
                output[message["type"]] = joined[-SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE :]
            feeding.cancel()
        if message["type"] == "error":
            raise RuntimeError(message["error"]["message"])
        return message, output["stdout"], output["stderr"]

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        self.refuse_other(user)
        await request("PUT", self.path + "/files", params={"path": file}, content=contents)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        self.refuse_other(user)
        content = (await request("GET", self.path + "/files", params={"path": file})).content
        if len(content) > SandboxEnvironmentLimits.MAX_READ_FILE_SIZE:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return content.decode() if text else content

    @staticmethod
    def refuse_other(user: str | None) -> None:
        if user not in (None, "sandbox"):
            raise PermissionError(f"a session has one user, and it is not {user}")
