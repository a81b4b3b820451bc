"""Runs inside a live host: a name server that knows only loopback, and a TLS server there."""

import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

A_RECORD = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton("127.0.0.1")


def answer_names(listener):
    while True:
        query, asker = listener.recvfrom(512)
        question = query[12 : query.index(0, 12) + 5]
        is_a = question.endswith(b"\0\1\0\1")
        header = query[:2] + b"\x81\x80\0\1\0" + bytes([is_a]) + bytes(4)
        listener.sendto(header + question + A_RECORD * is_a, asker)


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", "5")
        self.end_headers()
        self.wfile.write(b"fresh")


if __name__ == "__main__":
    names = socket.socket(type=socket.SOCK_DGRAM)
    names.bind(("127.0.0.1", 53))
    threading.Thread(target=answer_names, args=[names], daemon=True).start()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("/root/upstream.crt", "/root/upstream.key")
    server = HTTPServer(("127.0.0.1", 443), Page)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.serve_forever()
