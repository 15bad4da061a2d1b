"""A small web shop, with so many workers that each take so long over a page. Only ann can log in.

shop.py PORT WORKERS SECONDS
"""

import random
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FORM = b'<form method="post"><input name="user"><input name="password"></form>'


class Shop(BaseHTTPRequestHandler):
    """Answers a wrong password with the form again, and the right one with a redirect."""

    protocol_version, wbufsize = "HTTP/1.1", -1

    def do_GET(self):
        asked = self.path.encode() + self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with workers:
            time.sleep(seconds * random.uniform(0.5, 1.5))
        page = b"goods " * (50 + sum(asked) % 400)
        if b"password=" in asked:
            page = b"" if b"password=sesame" in asked else b"Login incorrect" + FORM
        self.send_response(200 if page else 303)
        self.send_header("Content-Location" if page else "Location", "/")
        self.send_header("Content-Length", str(len(page)))
        self.end_headers()
        self.wfile.write(page)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    workers, seconds = threading.Semaphore(int(sys.argv[2])), float(sys.argv[3])
    ThreadingHTTPServer.request_queue_size = 512
    ThreadingHTTPServer.handle_error = lambda *_: None
    ThreadingHTTPServer(("", int(sys.argv[1])), Shop).serve_forever()
