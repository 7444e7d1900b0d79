"""A scripted model that speaks Anthropic's, OpenAI's two and Google's streaming protocols.

A prompt starts with a tag, such as `Q12`. The server finds the latest such prompt in a request, and plays
step N of that tag's script, where N is the number of tool results since. A step is `{"say": TEXT}` or
`{"call": NAME, "input": ...}`, and `"tokens"` sets the input tokens that it reports. Past the script's end,
the reply is `A12 done.`

Scripts are read from `scripts.json`. Each request is added to `requests.jsonl`, with its tag and step.
"""

import json
import re
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PORT = 8765
FOLDER = "/run/mock"
SUMMARY = "The earlier talk, condensed by the mock."
TITLE = "Named by the mock"
_TAG = re.compile(r'^"?Q(\d+) ', re.MULTILINE)
_ASKS_FOR_TITLE = re.compile(r"\btitle\b|primary intent", re.IGNORECASE)
_ASKS_FOR_SUMMARY = re.compile(r"summar|snapshot", re.IGNORECASE)


def _id(prefix):
    return prefix + uuid.uuid4().hex[:24]


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


class Anthropic:
    def inputs(self, body):
        """What came from the user's side, in order: each text, and None for each tool result."""
        for message in body["messages"]:
            for block in _blocks(message["content"]) if message["role"] == "user" else ():
                yield None if block["type"] == "tool_result" else block.get("text", "")

    def events(self, body, step):
        usage = {"input_tokens": 100, "cache_read_input_tokens": step["tokens"] - 100, "output_tokens": 10}
        message = {"id": _id("msg_"), "type": "message", "role": "assistant", "model": body["model"]}
        if "call" in step:
            block = {"type": "tool_use", "id": _id("toolu_"), "name": step["call"], "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(step["input"])}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step["say"]}
        stop = {"stop_reason": "tool_use" if "call" in step else "end_turn"}
        yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}
        yield {"type": "content_block_start", "index": 0, "content_block": block}
        yield {"type": "content_block_delta", "index": 0, "delta": delta}
        yield {"type": "content_block_stop", "index": 0}
        yield {"type": "message_delta", "delta": stop, "usage": usage}
        yield {"type": "message_stop"}


class Responses:
    def inputs(self, body):
        for item in body["input"]:
            if item.get("type", "").endswith("call_output"):
                yield None
            elif item.get("role") == "user" or item.get("type") == "agent_message":
                # A subagent's task is passed on as the model wrote it, which a real one would encrypt.
                texts = (
                    each.get("text") or each.get("encrypted_content", "") for each in _blocks(item["content"])
                )
                yield "\n".join(texts)

    def events(self, body, step):
        if "call" not in step:
            content = [{"type": "output_text", "text": step["say"]}]
            item = {"type": "message", "id": _id("msg_"), "role": "assistant", "content": content}
        else:
            namespace, _, name = step["call"].rpartition(".")
            item = {"call_id": _id("call_"), "name": name} | ({"namespace": namespace} if namespace else {})
            if isinstance(step["input"], str):
                item |= {"type": "custom_tool_call", "input": step["input"]}
            else:
                item |= {"type": "function_call", "arguments": json.dumps(step["input"])}
        response = {"id": _id("resp_")}
        usage = {"input_tokens": step["tokens"], "output_tokens": 10, "total_tokens": step["tokens"] + 10}
        yield {"type": "response.created", "response": response}
        yield {"type": "response.output_item.done", "output_index": 0, "item": item}
        yield {"type": "response.completed", "response": response | {"usage": usage}}


class ChatCompletions:
    def inputs(self, body):
        for message in body["messages"]:
            if message["role"] == "tool":
                yield None
            elif message["role"] == "user":
                yield from (block.get("text", "") for block in _blocks(message["content"]))

    def events(self, body, step):
        chunk = {"id": _id("chatcmpl-"), "object": "chat.completion.chunk", "model": body["model"]}
        if "call" in step:
            function = {"name": step["call"], "arguments": json.dumps(step["input"])}
            delta = {
                "tool_calls": [{"index": 0, "id": _id("call_"), "type": "function", "function": function}]
            }
        else:
            delta = {"content": step["say"]}
        last = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if "call" in step else "stop"}
        yield chunk | {"choices": [{"index": 0, "delta": {"role": "assistant"} | delta}]}
        yield chunk | {"choices": [last], "usage": {"prompt_tokens": step["tokens"], "completion_tokens": 10}}


class Gemini:
    def inputs(self, body):
        for content in body["contents"]:
            for part in content["parts"] if content["role"] == "user" else ():
                yield None if "functionResponse" in part else part.get("text", "")

    def events(self, body, step):
        if "call" in step:
            parts = [{"functionCall": {"name": step["call"], "args": step["input"]}}]
        else:
            parts = [{"text": step["say"]}]
            if '"name": "complete_task"' in json.dumps(
                body.get("tools")
            ):  # A subagent must end with this call.
                result = {"response": step["say"]}
                parts.append({"functionCall": {"name": "complete_task", "args": {"result": result}}})
        yield {
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": step["tokens"], "candidatesTokenCount": 10},
        }


PROTOCOLS = {
    "/v1/messages": Anthropic(),
    "/v1/responses": Responses(),
    "/v1/chat/completions": ChatCompletions(),
    ":streamGenerateContent": Gemini(),
    ":generateContent": Gemini(),
}


def choose(body, inputs, scripts):
    """The request's tag, the number of its step, and that step. A client's own are told by their wording."""
    wording = "" if _TAG.match(inputs[-1] or "") else inputs[-1] or ""
    if _ASKS_FOR_TITLE.search(wording):
        return "title", 0, {"say": TITLE}
    if _ASKS_FOR_SUMMARY.search(wording):
        wanted = re.search("<(summary|state_snapshot)>", wording)
        return "summary", 0, {"say": f"<{wanted[1]}>{SUMMARY}</{wanted[1]}>" if wanted else SUMMARY}
    offers_tools = body.get("tools") or any(item.get("tools") for item in body.get("input", ()))
    prompts = [(at, tags[-1]) for at, text in enumerate(inputs) if (tags := _TAG.findall(text or ""))]
    if not offers_tools or not prompts:
        return "title", 0, {"say": TITLE}
    at, number = prompts[-1]
    results, script = inputs[at:].count(None), scripts.get(f"Q{number}", [])
    return (
        f"Q{number}",
        results,
        {"say": f"A{number} done."} | (script[results] if results < len(script) else {}),
    )


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        path = self.path.partition("?")[0]
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        protocol = next((each for end, each in PROTOCOLS.items() if path.endswith(end)), None)
        if protocol is None:
            return self.send_error(404)
        scripts = json.loads((self.server.folder / "scripts.json").read_text())
        tag, number, step = choose(body, list(protocol.inputs(body)), scripts)
        with self.server.lock, open(self.server.folder / "requests.jsonl", "a") as log:
            print(json.dumps({"tag": tag, "step": number, "body": body}), file=log)
        events = list(protocol.events(body, {"tokens": 1000} | step))
        if path.endswith(":generateContent"):
            return self._send("application/json", json.dumps(events[0]))
        names = [f"event: {event['type']}\n" if "type" in event else "" for event in events]
        stream = "".join(
            f"{name}data: {json.dumps(event)}\n\n" for name, event in zip(names, events, strict=True)
        )
        return self._send("text/event-stream", stream)

    def _send(self, kind, text):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", PORT), Handler)
        self.folder, self.lock = folder, threading.Lock()
