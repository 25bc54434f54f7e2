"""Passes its arguments to the keeper and prints the answer. It runs for every call, so it loads little."""

import _socket
import os
import sys

KEEPER_GONE = 70

keeper = _socket.socket(_socket.AF_UNIX)
try:
    keeper.connect(__file__.rpartition("/")[0] + "/socket")
except (ConnectionRefusedError, FileNotFoundError):
    os._exit(KEEPER_GONE)
keeper.sendall(" ".join(sys.argv[1:]).encode() + b"\n")
while part := keeper.recv(1 << 16):
    sys.stdout.buffer.write(part)
