"""Run the HTTP server in a thread, and send it requests."""

import base64
import http.client
import json
import threading
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from tfcaption.serving.app import create_app
from tfcaption.serving.server import create_server, get_url, open_socket

PREDICT_PATH = "/v1/models/caption:predict"


@contextmanager
def run_local_server(captioner, limits=None):
    """Yield the URL of a server on a free loopback port."""
    with open_socket("127.0.0.1", 0) as listener:
        server, url = create_server(create_app(captioner, limits)), get_url(listener)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


def encode_image(content):
    return {"b64": base64.b64encode(content).decode()}


def send_request(url, body=None, path=PREDICT_PATH, headers=None):
    """Return the status and the parsed JSON. A dictionary is sent as JSON; no body means GET."""
    body = json.dumps(body) if isinstance(body, dict) else body
    headers = {"Connection": "close"} | (headers or {})
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=120)) as connection:
        connection.request("GET" if body is None else "POST", path, body, headers)
        response = connection.getresponse()
        return response.status, json.load(response)
