"""Reports the usage of some steps on the job's NATS subject: agent.py STEPS.

It calls no model, and its figures are made up. It writes NATS's protocol itself only so that
nothing need be installed. With nats-py, a report is:

    nc = await nats.connect(os.environ["SBX_NATS_URL"])
    await nc.publish(os.environ["SBX_USAGE_SUBJECT"], json.dumps(report).encode())
"""

import json
import os
import socket
import sys
import time
from urllib.parse import urlsplit

server, subject = urlsplit(os.environ["SBX_NATS_URL"]), os.environ["SBX_USAGE_SUBJECT"]
with socket.create_connection((server.hostname, server.port or 4222)) as connection:
    replies = connection.makefile("rb")
    connection.sendall(f"CONNECT {json.dumps({'verbose': False, 'auth_token': server.username})}\r\n".encode())
    for step in range(int(sys.argv[1])):
        time.sleep(0.05)  # here the agent would do its work
        # A report counts once for each id, so it is safe to send again. With no cost_usd, sbx prices the model.
        report = json.dumps({"id": f"step-{step}", "model": "gpt-4o", "input_tokens": 2000, "output_tokens": 300})
        connection.sendall(f"PUB {subject} {len(report)}\r\n{report}\r\nPING\r\n".encode())
        next(line for line in replies if line.startswith(b"PONG"))
        print(f"reported step {step} on {subject}", flush=True)
