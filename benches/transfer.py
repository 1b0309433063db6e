"""Sends 1 GB each way through the proxy, with an injected credential. The server's memory may grow by 32 MiB."""

import http.server
import ssl
import threading
from functools import partial
from pathlib import Path

from rig import MIB, Server, User, expect, figure, milliseconds, new_user, print_table

SIZE = 1000 * MIB
LIMIT_MIB = 32
TOKEN = "made-up-5be1c09d47a3"
CURL = 'curl -sS -H "Authorization: Bearer $DEPLOY_TOKEN"'


class Storage(http.server.BaseHTTPRequestHandler):
    """Gives as many bytes as the path says, and counts those that it is given. Both take the real token."""

    protocol_version = "HTTP/1.1"

    def answer(self, length: int) -> None:
        self.send_response(200 if self.headers["Authorization"] == f"Bearer {TOKEN}" else 401)
        self.send_header("Content-Length", str(length))
        self.end_headers()

    def do_GET(self) -> None:
        size = int(self.path[1:])
        self.answer(size)
        for _ in range(size // MIB):
            self.wfile.write(b"x" * MIB)

    def do_PUT(self) -> None:
        size = int(self.headers["Content-Length"])
        count = str(sum(len(self.rfile.read(MIB)) for _ in range(size // MIB))).encode()
        self.answer(len(count))
        self.wfile.write(count)

    def log_message(self, format: str, *args: object) -> None:
        pass


def start_storage(user: User) -> http.server.HTTPServer:
    key, certificate = user.home / "storage.key", user.home / "storage.pem"
    new_key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", str(key))
    extensions = ("-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE")
    user.run("openssl", "req", "-x509", "-subj", "/CN=storage", *new_key, *extensions, "-out", certificate)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    storage = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Storage)
    storage.socket = context.wrap_socket(storage.socket, server_side=True)
    threading.Thread(target=storage.serve_forever, daemon=True).start()
    user.environment.update(SSL_CERT_FILE=str(certificate), DEPLOY_TOKEN=TOKEN)
    return storage


def move(server: Server, code: str) -> None:
    expect(server.call("ctx_execute", language="shell", code=code, timeout=600_000), str(SIZE))


def report(ctxbox: Path) -> bool:
    rows, holds = [], True
    with new_user() as user, start_storage(user) as storage:
        host = f"127.0.0.1:{storage.server_port}"
        definition = f'[credentials.define.deploy]\nvariables = ["DEPLOY_TOKEN"]\nhosts = ["{host}"]\n'
        user.set_policy(f'limits.timeout_s = 600\ncredentials.inject = ["deploy"]\n{definition}')
        user.run("truncate", "--size", str(SIZE), "object.bin")
        ways = {
            "Download": f"{CURL} -f https://{host}/{SIZE} | wc -c",
            "Upload": f"{CURL} -f -T object.bin https://{host}/",
        }
        for way, code in ways.items():
            with Server([ctxbox], user) as server:
                expect(server.shell("echo ready"), "ready")
                before = server.peak_mib()
                taken = milliseconds(partial(move, server, code))
                added = server.peak_mib() - before
            holds &= added <= LIMIT_MIB
            verdict = f"{LIMIT_MIB} MiB{'' if added <= LIMIT_MIB else ', **missed**'}"
            rows.append([f"{way} of {SIZE // MIB:,} MiB", figure(taken / 1000, "s"), figure(added, "MiB"), verdict])
        storage.shutdown()
    print_table(["With an injected credential", "Time", "Added to peak memory", "Target, at most"], rows)
    return holds
