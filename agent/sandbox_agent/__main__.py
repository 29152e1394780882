"""Entry point: ``python -m sandbox_agent``."""

import asyncio
import os
import sys
from pathlib import Path

ANSWER_FILE = Path("/sandbox-output/answer.txt")


def main() -> int:
    if os.environ.get("SANDBOX_AGENT_CONTAINER") != "1":
        print("sandbox_agent runs only inside the sandbox: start it with `mcpsidecar run`.", file=sys.stderr)
        return 2

    # Imported late, so that the refusal above also works where the SDK isn't installed.
    from agents.exceptions import AgentsException
    from openai import OpenAIError

    from sandbox_agent.agent import answer_question

    try:
        answer = asyncio.run(answer_question(os.environ["MCP_SIDECAR_URL"]))
    except (AgentsException, OpenAIError) as error:
        print(f"sandbox_agent: {type(error).__name__}: {error}", file=sys.stderr)
        return 1
    text = answer.rstrip() + "\n"
    ANSWER_FILE.write_text(text, encoding="utf-8")
    sys.stdout.write(text)
    return 0


if __name__ == "__main__":
    sys.exit(main())
