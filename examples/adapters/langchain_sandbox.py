"""A sandbox backend for LangChain's Deep Agents, on the REST API of `mcpsidecar serve`.

with McpsidecarSandbox("http://localhost:8080", token) as sandbox:
    agent = create_deep_agent(backend=sandbox)
"""

from typing import Self

import httpx
from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox

FILE_ERRORS = {
    "no_such_file": "file_not_found",
    "permission_denied": "permission_denied",
    "is_a_folder": "is_directory",
}


def file_error(response: httpx.Response) -> str | None:
    if response.is_success:
        return None
    error = response.json()["error"]
    return FILE_ERRORS.get(error["code"], error["message"])


class McpsidecarSandbox(BaseSandbox):
    def __init__(self, url: str, token: str, image: str = "base") -> None:
        self.client = httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=None)
        self.session: str = self.client.post("/sessions", json={"image": image}).raise_for_status().json()["id"]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.client.delete(f"/sessions/{self.id}")
        self.client.close()

    @property
    def id(self) -> str:
        return self.session

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        request = {"command": ["bash", "-c", "exec 2>&1\n" + command], "timeout": timeout or None}
        result = self.client.post(f"/sessions/{self.id}/exec", json=request).raise_for_status().json()
        return ExecuteResponse(result["stdout"] + result.get("detail", ""), result["exit_code"], result["truncated"])

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self.upload_file(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self.download_file(path) for path in paths]

    def upload_file(self, path: str, content: bytes) -> FileUploadResponse:
        if not path.startswith("/"):
            return FileUploadResponse(path, "invalid_path")
        response = self.client.put(f"/sessions/{self.id}/files", params={"path": path}, content=content)
        return FileUploadResponse(path, file_error(response))

    def download_file(self, path: str) -> FileDownloadResponse:
        if not path.startswith("/"):
            return FileDownloadResponse(path, None, "invalid_path")
        response = self.client.get(f"/sessions/{self.id}/files", params={"path": path})
        return FileDownloadResponse(path, response.content if response.is_success else None, file_error(response))
