"""Asks one question, and saves the answer."""

import sys
from pathlib import Path

from agents import Agent, Runner

agent = Agent(name="Assistant", instructions="Answer in one sentence.")
answer = str(Runner.run_sync(agent, " ".join(sys.argv[1:]) or "What does a sandbox keep in?").final_output)
Path("/sandbox-output/answer.txt").write_text(answer + "\n")
print(answer)
