"""A CA made by the usual openssl recipe, which Python 3.13 and later refuse by default."""

import shlex
import ssl
import subprocess
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from grainwire.serve.outlet.posting import Target
from support.needs import program

RECIPE = (
    "req -new -x509 -nodes -extensions v3_ca -subj /CN=Home -keyout ca.key -out ca.crt",
    "req -new -nodes -subj /CN=localhost -keyout server.key -out server.csr",
    "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt",
)


@pytest.fixture
def files(site):
    for step in RECIPE:
        command = [program("openssl"), *shlex.split(step)]
        subprocess.run(command, cwd=site.path, check=True, capture_output=True)
    return [site.path / name for name in ("ca.crt", "server.crt", "server.key")]


def test_a_broker(site, files):
    ca, certificate, key = files
    site.mosquitto("allow_anonymous true", f"certfile {certificate}", f"keyfile {key}")
    url = f"mqtts://localhost:{site.port}"
    assert "ready" in site.gateway("--broker", url, "--broker-ca", ca).stop()
    assert "not trusted" in site.refusal("run", "--broker", url)
    by_address = url.replace("localhost", "127.0.0.1")
    assert "mismatch" in site.refusal("run", "--broker", by_address, "--broker-ca", ca)


def test_a_webhook(files, monkeypatch):
    ca, certificate, key = files
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    class Accepting(SimpleHTTPRequestHandler):
        def do_POST(self):
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Accepting) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        target = Target(f"https://localhost:{server.server_port}/", {})
        untrusted = target.post(b"")
        monkeypatch.setenv("SSL_CERT_FILE", str(ca))
        trusted = target.post(b"")
        server.shutdown()
    assert "CERTIFICATE_VERIFY_FAILED" in untrusted[1] and trusted == (204, "")
