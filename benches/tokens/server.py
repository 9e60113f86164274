"""Serves the scripted model on loopback as Chat Completions, and the `fetch` tool over MCP."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from billing import Bill, tokens
from jobs import FETCH, WINDOW, Job
from request import Call, Json, Request, compact
from script import Script


class Server(ThreadingHTTPServer):
    """Serves one run of one job. No job has two requests in flight, so nothing is locked."""

    def __init__(self, job: Job) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = Script(job)
        self.bill = Bill()


class Handler(BaseHTTPRequestHandler):
    server: Server

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/v1/chat/completions":
            self.complete(body)
        elif self.path == "/mcp":
            self.mcp(body)
        else:
            self.send(404, "{}")

    def do_GET(self) -> None:
        self.send(405, "{}")

    def complete(self, body: Json) -> None:
        request, bill = Request(body), self.server.bill
        prompt = request.prompt.encode()
        if tokens(prompt) > WINDOW:
            bill.refused += 1
            why = f"This model's maximum context length is {WINDOW} tokens. "
            why += f"However, your messages resulted in {tokens(prompt)} tokens."
            error = {"message": why, "type": "invalid_request_error", "code": "context_length_exceeded"}
            return self.send(400, compact({"error": error}))

        reply = self.server.script.reply(request)
        message: Json = {"role": "assistant", "content": reply}
        finish = "stop"
        if isinstance(reply, Call):
            function = {"name": reply.name, "arguments": compact(reply.arguments)}
            call = {"index": 0, "id": f"call_{bill.requests:024}", "type": "function", "function": function}
            message |= {"content": None, "tool_calls": [call]}
            reply, finish = "".join(function.values()), "tool_calls"
        usage = bill.charge(prompt, reply.encode())

        head = {"id": f"chatcmpl-{bill.requests}", "object": "chat.completion", "created": 1, "model": body["model"]}
        choice = {"index": 0, "finish_reason": finish}
        if not body.get("stream"):
            return self.send(200, compact(head | {"choices": [choice | {"message": message}], "usage": usage}))
        head["object"] = "chat.completion.chunk"
        chunks = [head | {"choices": [choice | {"delta": message}]}, head | {"choices": [], "usage": usage}]
        self.send(200, "".join(f"data: {data}\n\n" for data in [*map(compact, chunks), "[DONE]"]), "text/event-stream")

    def mcp(self, body: Json) -> None:
        if "id" not in body:
            return self.send(202, "")
        result: Json = {}
        if body["method"] == "initialize":
            about = {"name": "web", "version": "1"}
            result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
        elif body["method"] == "tools/list":
            schema = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
            tool = {"name": "fetch", "description": FETCH, "inputSchema": schema, "annotations": {"readOnlyHint": True}}
            result = {"tools": [tool]}
        elif body["method"] == "tools/call":
            page = self.server.script.job.page(body["params"]["arguments"]["name"])
            result = {"content": [{"type": "text", "text": page}]}
        self.send(200, compact({"jsonrpc": "2.0", "id": body["id"], "result": result}))

    def send(self, status: int, text: str, kind: str = "application/json") -> None:
        data = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format: str, *args: object) -> None:
        pass
