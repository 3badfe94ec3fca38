"""An HTTP server on loopback that keeps what is posted to it."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Receiver(ThreadingHTTPServer):
    """`answer(request)` gives a status and a body, or None to stay silent for good."""

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _Request)
        self.answer, self.taken, self.over = answer, [], threading.Event()
        self.host = f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.over.set()
        self.shutdown()
        self.server_close()


class _Request(BaseHTTPRequestHandler):
    def do_POST(self):
        self.body = self.rfile.read(int(self.headers["Content-Length"]))
        if (answer := self.server.answer(self)) is None:
            self.server.over.wait()
            return
        self.server.taken += [self] * (answer[0] < 300)
        self.send_response(answer[0])
        self.end_headers()
        self.wfile.write(answer[1])

    def log_message(self, *_):
        pass
