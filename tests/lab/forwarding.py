"""Takes a process's connections to port 1 of this machine to another port.

The records of earlier releases name their server as 127.0.0.1:1, where a test cannot listen.
"""

import socket


def forward_port_1(port):
    connect = socket.socket.connect

    def forwarded(self, address):
        return connect(self, ("127.0.0.1", port) if address == ("127.0.0.1", 1) else address)

    socket.socket.connect = forwarded
