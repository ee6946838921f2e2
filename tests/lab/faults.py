"""A proxy that counts requests, and spoils the ones that a test chooses."""

import http.client
from urllib.parse import urlsplit

FAULTS = ("500", "429", "dropped", "lost")


class Proxy:
    def __init__(self, upstream, tls=None):
        self.upstream, self.tls = urlsplit(upstream), tls
        self._under_way = []
        self.reset()

    def reset(self, choose=lambda number, request: None):
        self.requests, self.choose, self.most_at_once = [], choose, 0

    def __call__(self, request):
        self.requests.append(request)
        fault = self.choose(len(self.requests), request)
        if isinstance(fault, tuple):
            return fault
        if fault in ("500", "429"):
            return int(fault), b"", {"Retry-After": "0"}
        if fault == "dropped":
            return None
        reply = self._forward(request)
        return None if fault == "lost" else reply

    def _forward(self, request):
        if self.tls:
            connection = http.client.HTTPSConnection(self.upstream.netloc, context=self.tls)
        else:
            connection = http.client.HTTPConnection(self.upstream.netloc)
        self._under_way.append(connection)
        self.most_at_once = max(self.most_at_once, len(self._under_way))
        try:
            headers = {k: v for k, v in request.headers.items() if k.lower() != "expect"}
            connection.request(request.command, request.path, request.body, headers)
            reply = connection.getresponse()
            ours = ("content-length", "transfer-encoding", "connection", "date", "server")
            kept = {k: v for k, v in reply.getheaders() if k.lower() not in ours}
            if request.command == "HEAD":
                kept["Content-Length"] = reply.getheader("Content-Length", "0")
            return reply.status, reply.read(), kept
        finally:
            self._under_way.remove(connection)
            connection.close()
