"""Fetches one host that the spec lists and one that it doesn't, and saves what happened."""

from pathlib import Path

import requests


def describe(url: str) -> str:
    try:
        return f"{url}: {requests.get(url, timeout=20).status_code}"
    except requests.RequestException as error:
        return f"{url}: {type(error).__name__}"


report = "\n".join(describe(url) for url in ("https://example.com/", "https://example.org/")) + "\n"
Path("/sandbox-output/report.txt").write_text(report)
print(report, end="")
