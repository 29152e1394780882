"""A LangGraph agent. Its tools and its model both come through the sidecar, which the environment names."""

import asyncio
import os

from langchain_core.messages import BaseMessage, HumanMessage
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

QUESTION = "Do we have enough M6 bolts for an order of 100?"


async def main() -> None:
    sidecar = MultiServerMCPClient({"sidecar": {"transport": "streamable_http", "url": os.environ["MCP_SIDECAR_URL"]}})
    tools = await sidecar.get_tools()
    model = ChatOpenAI(model="gpt-4o-mini").bind_tools(tools)

    async def think(state: MessagesState) -> dict[str, list[BaseMessage]]:
        return {"messages": [await model.ainvoke(state["messages"])]}

    graph = StateGraph(MessagesState)
    graph.add_node("think", think)
    graph.add_node("tools", ToolNode(tools))
    graph.add_edge(START, "think")
    graph.add_conditional_edges("think", tools_condition)
    graph.add_edge("tools", "think")
    result = await graph.compile().ainvoke({"messages": [HumanMessage(QUESTION)]})
    print(result["messages"][-1].text)


asyncio.run(main())
