"""A web server, and a DNS server for which 10-0-0-1.example leads to 10.0.0.1."""

import http.server
import re
import socket
import struct
import sys
import threading


class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"reached {self.connection.getsockname()[0]}\n".encode())


class Server(http.server.ThreadingHTTPServer):
    def server_bind(self):  # without looking its own name up
        self.socket.bind(self.server_address)


threading.Thread(target=Server(("", 80), Page).serve_forever, daemon=True).start()
dns = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
dns.bind(("", 53))
print("ready", file=sys.stderr, flush=True)
while True:
    query, client = dns.recvfrom(1500)
    end, labels = 12, []
    while query[end]:
        labels.append(query[end + 1 : end + 1 + query[end]].decode())
        end += query[end] + 1
    print("asked for", ".".join(labels), file=sys.stderr, flush=True)
    wants_ipv4 = query[end + 1 : end + 3] == b"\0\1"
    addresses = [label.replace("-", ".") for label in labels if wants_ipv4 and re.fullmatch(r"\d+(-\d+){3}", label)]
    answers = b"".join(struct.pack(">HHHIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton(address) for address in addresses)
    dns.sendto(query[:2] + struct.pack(">5H", 0x8180, 1, len(addresses), 0, 0) + query[12 : end + 5] + answers, client)
