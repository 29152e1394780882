"""An agent that answers a question about a CSV file, by running Python in a sandbox of `mcpsidecar serve`.

    pip install openai-agents e2b-code-interpreter
    python analyst.py sales.csv "Which region sells most? Draw a chart."

It needs OPENAI_API_KEY, and the three E2B variables of docs/e2b.md. Its figures are saved as figure-N.png.
"""

# The E2B SDKs are only partly annotated.
# pyright: standard

import base64
import itertools
import sys
from pathlib import Path

from agents import Agent, Runner, function_tool
from e2b_code_interpreter import Sandbox


def analyse(sandbox: Sandbox, table: Path, question: str) -> str:
    path = sandbox.files.write(table.name, table.read_bytes()).path
    numbers = itertools.count(1)

    @function_tool
    def run_python(code: str) -> str:
        """Runs a notebook cell. Variables last between calls, and figures from plt.show() go to the user."""
        execution = sandbox.run_code(code)
        lines = [*execution.logs.stdout, *execution.logs.stderr]
        for result in execution.results:
            if result.png:
                figure = Path(f"figure-{next(numbers)}.png")
                figure.write_bytes(base64.b64decode(result.png))
                lines.append(f"The user has the figure as {figure}.")
            elif result.text:
                lines.append(result.text)
        if execution.error:
            lines.append(execution.error.traceback or execution.error.value)
        return "\n".join(lines)

    instructions = f"Answer from the data in {path}, with pandas and matplotlib. Look at its columns first."
    agent = Agent(name="Analyst", instructions=instructions, tools=[run_python])
    return str(Runner.run_sync(agent, question).final_output)


if __name__ == "__main__":
    # The server builds its template for the first sandbox, which takes a few minutes.
    with Sandbox.create(timeout=900, request_timeout=600) as started:
        print(analyse(started, Path(sys.argv[1]), sys.argv[2]))
