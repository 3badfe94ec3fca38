"""A server on loopback that answers as a test tells it to, in place of a model's."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ModelServer(ThreadingHTTPServer):
    """`answer(request)` returns the JSON to send, or None when it has sent its own answer."""

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _Request)
        self.answer = answer
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Request(BaseHTTPRequestHandler):
    def do_POST(self):
        self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(self)
        with contextlib.suppress(ConnectionError):
            if (answer := self.server.answer(self)) is not None:
                self.reply(200, json.dumps(answer).encode())

    def reply(self, status, content, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(content)

    def says(self, text):
        """A chat answer in the protocol that was asked in."""
        message = {"message": {"role": "assistant", "content": text}}
        return message if self.path == "/api/chat" else {"choices": [message]}

    def log_message(self, *_):
        pass
