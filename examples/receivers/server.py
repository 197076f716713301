import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from verify import verify_split

SECRET = os.environ["WEBHOOK_SECRET"]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", "0")))
        is_genuine = verify_split(headers, body, SECRET)
        if is_genuine:
            print(json.loads(body)["id"])  # Store the event here.
        self.send_response(204 if is_genuine else 401)
        self.end_headers()


ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
