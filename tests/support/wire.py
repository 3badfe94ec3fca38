"""A TCP link on loopback that breaks, or stalls, at a chosen point."""

import contextlib
import select
import socket
import threading


class Wire:
    """`on_send` sees what the client sends, and returns "cut", "lose the answer" or None."""

    def __init__(self, port):
        self.on_send = lambda _data: None
        self._target = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def url(self, direct):
        return direct.replace(f":{self._target}/", f":{self.port}/")

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._carry, args=(client,), daemon=True).start()

    def _carry(self, client):
        with (
            client,
            contextlib.suppress(OSError),
            socket.create_connection(("127.0.0.1", self._target)) as server,
        ):
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                for source in select.select([client, server], [], [])[0]:
                    if not (data := source.recv(65536)):
                        return
                    fate = self.on_send(data) if source is client else None
                    if fate == "cut":
                        return
                    (server if source is client else client).sendall(data)
                    if fate == "lose the answer":
                        server.recv(1)
                        return
