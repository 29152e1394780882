"""A stand-in model on loopback that leads a real coding agent through a list of steps.

A step is a shell command, or a pair of an MCP tool's name and its arguments. The last answer quotes the last result.
"""

import http.server
import json
import re
import threading

KEY = "sk-stand-in-5c1f0e7a9b3d4c2e8f6a"
DONE = "The script is done"


def events(*each):
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in each)


def last_answer(results):
    return f"{DONE} after {len(results)} results."


def messages(body, steps):
    """Anthropic's Messages, as Claude Code uses them."""
    blocks = [block for turn in body["messages"] if isinstance(turn["content"], list) for block in turn["content"]]
    results = [block for block in blocks if block["type"] == "tool_result"]
    if len(results) < len(steps) and body.get("tools"):
        step = steps[len(results)]
        name, arguments = (
            ("Bash", {"command": step}) if isinstance(step, str) else (f"mcp__sidecar__{step[0]}", step[1])
        )
        block = {"type": "tool_use", "id": f"toolu_{len(results)}", "name": name, "input": {}}
        text = json.dumps(arguments)
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in (text[:7], text[7:])]
    else:
        block, deltas = {"type": "text", "text": ""}, [{"type": "text_delta", "text": last_answer(results)}]
    usage = {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 5}
    head = {"id": f"msg_{len(body['messages'])}", "type": "message", "role": "assistant", "model": body["model"]}
    reason = "tool_use" if block["type"] == "tool_use" else "end_turn"
    return events(
        {"type": "message_start", "message": head | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    )


def script_for(step):
    if not isinstance(step, str):
        return f"text(await tools.mcp__sidecar__{step[0]}({json.dumps(step[1])}));"
    return f"""let r = await tools.exec_command({{cmd: {json.dumps(step)}}});
while (r.session_id) {{
  const more = await tools.write_stdin({{session_id: r.session_id}});
  r = {{...more, output: r.output + more.output}};
}}
text(r);"""


def responses(body, steps):
    """OpenAI's Responses, as Codex uses them: its one tool runs JavaScript, and `wait` follows a slow script."""
    outputs = [item for item in body["input"] if item["type"].endswith("_call_output")]
    results = [item for item in outputs if item["type"] == "custom_tool_call_output"]
    item = {"call_id": f"call_{len(outputs)}"}
    if outputs and (cell := re.search(r"Script running with cell ID (\w+)", json.dumps(outputs[-1]))):
        arguments = json.dumps({"cell_id": cell[1], "yield_time_ms": 300_000})
        item |= {"type": "function_call", "name": "wait", "arguments": arguments}
    elif len(results) < len(steps):
        script = '// @exec: {"yield_time_ms": 300000}\n' + script_for(steps[len(results)])
        item |= {"type": "custom_tool_call", "name": "exec", "input": script}
    else:
        content = [{"type": "output_text", "text": last_answer(results)}]
        item = {"type": "message", "role": "assistant", "content": content}
    usage = {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 90}, "output_tokens": 5}
    whole = {"id": f"resp_{len(body['input'])}", "model": body["model"]}
    return events(
        {"type": "response.created", "response": whole},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": whole | {"output": [item], "usage": usage | {"total_tokens": 105}}},
    )


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.heard.append({"path": self.path, "headers": self.headers, "body": body})
        answer = {"/v1/messages": messages, "/v1/responses": responses}.get(self.path.partition("?")[0])
        if answer is None:
            return self.send_error(404)
        reply = answer(body, self.server.steps).encode()
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("content-length", len(reply))
        self.end_headers()
        self.wfile.write(reply)

    def do_GET(self):
        self.send_error(404)

    def log_message(self, *arguments):
        pass


class AgentModel(http.server.ThreadingHTTPServer):
    def __init__(self, steps=()):
        super().__init__(("127.0.0.1", 0), Handler)
        self.steps = steps
        self.heard = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @property
    def table(self):
        return f'[model]\nbase_url = "http://localhost:{self.server_port}/v1"\n'

    def stop(self):
        self.shutdown()
        self.server_close()
