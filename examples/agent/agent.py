"""A small agent: agent.py MODEL QUESTION. It speaks OpenAI's chat API and knows nothing of sbx."""

import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path
from typing import Any

INSTRUCTIONS = "Use the shell to find the answer. Then reply with only the answer: one number or one word."
SHELL = {
    "name": "shell",
    "description": "Run a shell command in the working folder, and return its output.",
    "parameters": {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
}


def chat(model: str, messages: list[Any]) -> Any:
    tools = [{"type": "function", "function": SHELL}]
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps({"model": model, "messages": messages, "tools": tools, "max_completion_tokens": 300}).encode(),
        {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"},
    )
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)["choices"][0]["message"]


def shell(command: str) -> str:
    done = subprocess.run(command, shell=True, capture_output=True, text=True, errors="replace", check=False)
    output = (done.stdout + done.stderr)[:2000]
    print(f"$ {command}\n{output}", end="", flush=True)
    return output


def solve(model: str, question: str) -> str:
    """Has no limit on turns: the job's cost cap ends a model that never answers."""
    messages: list[Any] = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": question}]
    while (message := chat(model, messages)).get("tool_calls"):
        messages.append(message)
        for call in message["tool_calls"]:
            output = shell(json.loads(call["function"]["arguments"])["command"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
    return str(message["content"])


if __name__ == "__main__":
    Path("answer.txt").write_text(solve(*sys.argv[1:]))
