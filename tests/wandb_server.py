"""As much of wandb's server as a run needs to start, on this machine."""

import gzip
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200, {})

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        if "file_stream" in self.path:
            self.server.streamed.append(json.loads(body))
            self.server.is_quick.wait()
            return self.answer(200, {"exitcode": None, "limits": {}})
        request = json.loads(body)
        if "createRunFiles" in request["query"]:
            return self.answer(200, {"data": {"createRunFiles": {"runID": "1", "files": []}}})
        if "upsertBucket" not in request["query"]:
            return self.answer(200, {"data": {"viewer": {"id": "1", "entity": "lab"}}})
        if (name := request["variables"].get("name")) in self.server.deleted:
            message = f"run {name} was previously created and deleted; try a new run name"
            return self.answer(409, {"errors": [{"message": message}]})
        self.server.runs += [name] * (name not in (None, *self.server.runs))
        project = {"id": "1", "name": "seqlab", "entity": {"id": "1", "name": "lab"}}
        bucket = {"id": "1", "name": name or self.server.runs[-1], "project": project}
        self.answer(200, {"data": {"upsertBucket": {"bucket": bucket, "inserted": True}}})

    def answer(self, code, content):
        body = json.dumps(content).encode()
        self.send_response(code)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@contextmanager
def serving():
    """Add run ids to its `deleted`, or clear `is_quick` to have uploads hang."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.runs, server.deleted, server.streamed = [], set(), []
        server.is_quick = threading.Event()
        server.is_quick.set()
        server.variables = login_at(server.server_port)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.is_quick.set()
            server.shutdown()


def login_at(port):
    address = f"http://127.0.0.1:{port}"
    return {"WANDB_BASE_URL": address, "WANDB_API_KEY": "x" * 40, "WANDB_INIT_TIMEOUT": "5"}
