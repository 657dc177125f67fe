"""A server on loopback whose answers a test chooses."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class WebServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        #: By path: content, or a list of answers to give in turn, each a status, headers and a body.
        self.files = {}
        #: Each request's path with its query, and its Authorization.
        self.requests = []
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        found = self.server.files.get(self.path.partition("?")[0], [(404, {}, b"")])
        status, headers, body = (200, {}, found) if isinstance(found, bytes) else found.pop(0)
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
