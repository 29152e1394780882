"""The agent: its instructions come from a resource of the sidecar, and its facts from a tool."""

from agents import Agent, ModelSettings, Runner, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp
from mcp.types import TextResourceContents

ANSWER_FORMAT_URI = "mcp-sidecar://instructions/answer-format.md"
SAMPLE_TOOL = "microsoft_code_sample_search"
QUESTION = "How should I obtain an HttpClient in C# on .NET 8?"
INSTRUCTIONS = f"""You answer questions about .NET from Microsoft's documentation.
First call {SAMPLE_TOOL} with language="csharp". Base your answer on what it returns.
"""
# Longer than the sidecar waits for its upstream, so that its error is the one reported. The SDK's default is 5.
TOOL_TIMEOUT_SECONDS = 130


async def read_answer_format(sidecar: MCPServerStreamableHttp) -> str:
    resource = await sidecar.read_resource(ANSWER_FORMAT_URI)
    return "\n".join(part.text for part in resource.contents if isinstance(part, TextResourceContents))


async def answer_question(sidecar_url: str) -> str:
    # Traces would go to OpenAI whatever the base URL says.
    set_tracing_disabled(True)
    async with MCPServerStreamableHttp(
        name="mcp-sidecar",
        params={"url": sidecar_url, "timeout": TOOL_TIMEOUT_SECONDS},
        client_session_timeout_seconds=TOOL_TIMEOUT_SECONDS,
        cache_tools_list=True,
    ) as sidecar:
        agent = Agent(
            name="Documentation agent",
            instructions=f"{INSTRUCTIONS}\n{await read_answer_format(sidecar)}",
            mcp_servers=[sidecar],
            # The SDK lifts this after the first call, so the model then answers freely.
            model_settings=ModelSettings(tool_choice=SAMPLE_TOOL),
        )
        result = await Runner.run(agent, QUESTION)
    return result.final_output_as(str)
