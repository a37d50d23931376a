"""Run the application under uvicorn."""

import socket

import uvicorn
from starlette.types import ASGIApp

from tfcaption.errors import InputError

# Each connection can hold one request body in memory. Beyond this count, uvicorn answers 503.
MAX_CONNECTIONS = 256


def open_socket(host: str, port: int) -> socket.socket:
    """Return a listening socket, so that a port in use is reported before the model loads."""
    if not host:  # The socket API would take it for every interface.
        raise InputError("`host` must be an address, such as 127.0.0.1.", parameter="host")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on `host={host}` `port={port}`: {error}") from error
    # asyncio sets this only on sockets created with IPPROTO_TCP. Connections inherit it.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def get_url(listener: socket.socket) -> str:
    """Return the URL of the front page."""
    host, port = listener.getsockname()[:2]
    return (
        f"http://[{host}]:{port}" if listener.family == socket.AF_INET6 else f"http://{host}:{port}"
    )


def create_server(app: ASGIApp, verbose: bool = False) -> uvicorn.Server:
    """Return a server for `app`. With `verbose`, it logs each request."""
    log_level = "info" if verbose else "warning"
    config = uvicorn.Config(app, log_level=log_level, limit_concurrency=MAX_CONNECTIONS, ws="none")
    return uvicorn.Server(config)
