"""moto's server, with the headers and the body of each answer in one packet.

OpenTofu's AWS client can close its connection between the two when an answer comes very fast. It
then sends its request again, and is refused the lock that its first request took.
"""

from moto import server


class OnePacketHandler(server.MotoRequestHandler):
    wbufsize = -1

    def handle_expect_100(self):
        goes_on = super().handle_expect_100()
        self.wfile.flush()
        return goes_on


if __name__ == "__main__":
    server.MotoRequestHandler = OnePacketHandler
    server.main()
