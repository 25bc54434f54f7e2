"""A stand-in for a model provider: standin.py [HOST:PORT].

It is no model. It plays a script for each question of this example: three that work, one that
is wrong, and one that never ends. Its token counts are made up, and nothing is billed.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

COMMANDS = {
    "many orders": "tail -n +2 orders.csv | wc -l",
    "many lamps": """awk -F, '$3 == "lamp" {n += $4} END {print n}' orders.csv""",
    "total revenue": "awk -F, 'NR > 1 {n += $4 * $5} END {print n}' orders.csv",
    "different cities": "cut -d, -f2 orders.csv | sort -u | wc -l",  # counts the header too
}


def next_message(messages: list[Any]) -> dict[str, Any]:
    command = next((command for words, command in COMMANDS.items() if words in messages[1]["content"]), None)
    if command and messages[-1]["role"] == "tool":
        return {"role": "assistant", "content": messages[-1]["content"].strip()}
    function = {"name": "shell", "arguments": json.dumps({"command": command or "head -3 orders.csv"})}
    call = {"id": f"call_{len(messages)}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(body)
        message = next_message(request["messages"])
        written = min(len(json.dumps(message)) // 4, request["max_completion_tokens"])
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        usage = {"prompt_tokens": len(body) // 4, "completion_tokens": written}
        reply = json.dumps({"object": "chat.completion", "model": "stand-in", "choices": [choice], "usage": usage})
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply.encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


if __name__ == "__main__":
    host, _, port = (sys.argv[1:] or ["127.0.0.1:8099"])[0].rpartition(":")
    with ThreadingHTTPServer((host, int(port)), Handler) as server:
        print(f"a scripted stand-in, and no model, listens on {host}:{port}", file=sys.stderr, flush=True)
        server.serve_forever()
