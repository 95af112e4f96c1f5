"""A model server on loopback that speaks four makers' streams, and asks a function what to say."""

import json
import threading
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]


@dataclass
class Tool:
    name: str
    input: Json | str  # Codex's patches are plain text.
    namespace: str | None = None


Move = Tool | str


def strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from strings(part)


def news(request: Json) -> str:
    """What the agent has added since the model last spoke."""
    added: list[str] = []
    for turn in request.get("messages") or request.get("input") or request["contents"]:
        is_models = turn.get("role") in ("assistant", "model")
        if is_models or turn.get("type", "").endswith("_call"):
            added.clear()
        else:
            added += strings(turn)
    return "\n".join(added)


def anthropic(move: Move, name: str) -> Iterator[Json]:
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": name, "role": "assistant", "model": "scripted", "content": [], "usage": usage}
    block: Json
    if isinstance(move, Tool):
        block = {"type": "tool_use", "id": name, "name": move.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(move.input)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": move}
    stop = "tool_use" if isinstance(move, Tool) else "end_turn"
    yield {"type": "message_start", "message": {"type": "message", **message}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}
    yield {"type": "message_stop"}


def openai_responses(move: Move, name: str) -> Iterator[Json]:
    item: Json
    if isinstance(move, str):
        content = [{"type": "output_text", "text": move}]
        item = {"type": "message", "role": "assistant", "content": content}
    elif isinstance(move.input, str):
        item = {"type": "custom_tool_call", "input": move.input}
    else:
        item = {"type": "function_call", "arguments": json.dumps(move.input)}
    if isinstance(move, Tool):
        item |= {"call_id": name, "name": move.name, "namespace": move.namespace}
    yield {"type": "response.created", "response": {"id": name}}
    yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    yield {"type": "response.completed", "response": {"id": name}}


def openai_chat(move: Move, name: str) -> Iterator[Json]:
    said: Json
    if isinstance(move, Tool):
        function = {"name": move.name, "arguments": json.dumps(move.input)}
        call = {"index": 0, "id": name, "type": "function", "function": function}
        said, stop = {"tool_calls": [call]}, "tool_calls"
    else:
        said, stop = {"content": move}, "stop"
    chunk = {"id": name, "object": "chat.completion.chunk", "created": 0, "model": "scripted"}
    for delta, reason in (({"role": "assistant", **said}, None), ({}, stop)):
        yield {**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}


def gemini(move: Move, name: str) -> Iterator[Json]:
    part: Json = {"text": move}
    if isinstance(move, Tool):
        part = {"functionCall": {"id": name, "name": move.name, "args": move.input}}
    yield {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


STREAMS = {
    "/messages": anthropic,
    "/responses": openai_responses,
    "/chat/completions": openai_chat,
    ":streamGenerateContent": gemini,
}


def serve(reply: Callable[[Json], Move]) -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            route = self.path.partition("?")[0]
            stream = next((it for end, it in STREAMS.items() if route.endswith(end)), None)
            if stream is None:
                self.send_error(404)
                return
            text = ""
            for event in stream(reply(json.loads(body)), f"id_{uuid.uuid4().hex}"):
                text += f"event: {event['type']}\n" if "type" in event else ""
                text += f"data: {json.dumps(event)}\n\n"
            text += "data: [DONE]\n\n" if stream is openai_chat else ""
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, format: str, *args: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server
