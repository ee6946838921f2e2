"""An HTTPS proxy that takes a few names to servers on 127.0.0.1, and refuses every other."""

import select
import socket
import threading
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit


class _Handler(BaseRequestHandler):
    def handle(self):
        with suppress(OSError, IndexError):  # Clients are killed on purpose.
            with self.request.makefile("rb", buffering=0) as lines:
                host = lines.readline().split()[1].decode().removesuffix(":443")
                while lines.readline().strip():
                    pass
            if host not in self.server.routes:
                self.request.sendall(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
                return
            port = urlsplit(self.server.routes[host]).port
            with socket.create_connection(("127.0.0.1", port)) as far:
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                _relay({self.request: far, far: self.request})


def _relay(other):
    for end in other:
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
        other[ready].sendall(data)


@contextmanager
def tunnel(routes):
    """`routes` gives a server's URL for each name, and may change meanwhile."""
    with ThreadingTCPServer(("127.0.0.1", 0), _Handler) as server:
        server.routes, server.daemon_threads = routes, True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
