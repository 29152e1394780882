"""Asks a model to sum up a bug report. Edit the prompt, and a replay shows the edit."""

import json
import os
import urllib.request
import uuid
from datetime import UTC, datetime

PROMPT = """You triage bug reports.
Sum this one up in one sentence."""
REPORT = "Saving a file with an emoji in its name leaves it empty."

body = {
    "model": "gpt-5-mini",
    "messages": [
        # A replay takes neither the time nor the id for a difference.
        {"role": "system", "content": f"{PROMPT}\nIt is {datetime.now(UTC).isoformat()}."},
        {"role": "user", "content": f"Report {uuid.uuid4()}: {REPORT}"},
    ],
}
headers = {"Content-Type": "application/json", "Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as response:
    print(json.load(response)["choices"][0]["message"]["content"])
