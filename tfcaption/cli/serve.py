"""Serve a model over HTTP, with TensorFlow Serving's REST API and a page to try it on."""

import argparse
from importlib.util import find_spec

from tfcaption.cli.options import get_given_options
from tfcaption.cli.runs import add_model_options, load_captioner
from tfcaption.errors import InputError
from tfcaption.runs.presets import DEFAULT_PRESET
from tfcaption.serving.limits import ServerLimits

SERVER_MODULES = ("python_multipart", "starlette", "uvicorn")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "model",
        metavar="RUN|PRESET",
        nargs="?",
        default=DEFAULT_PRESET,
        help="default: %(default)s",
    )
    add("--host", default="127.0.0.1", help="default: %(default)s, this machine only")
    add("--port", type=int, default=8501, help="default: %(default)s; 0 selects a free port")
    add_model_options(parser)
    add, defaults = parser.add_argument_group("limits").add_argument, ServerLimits()
    for flag, text in [
        ("--max-body-bytes", f"of a request (default: {defaults.max_body_bytes:,})"),
        ("--max-pixels", f"of an image (default: {defaults.max_pixels:,})"),
        ("--max-queue-length", f"images accepted at once (default: {defaults.max_queue_length})"),
    ]:
        add(flag, metavar="N", type=int, help=text)


def execute_command(args: argparse.Namespace) -> None:
    if missing := [name for name in SERVER_MODULES if find_spec(name) is None]:
        raise InputError(
            f"The server needs {', '.join(missing)}. Install the extra named serve: in a clone of "
            'tfcaption, pip install ".[serve]"'
        )
    from tfcaption.serving.app import create_app
    from tfcaption.serving.server import create_server, get_url, open_socket

    limits = ServerLimits(**get_given_options(args, *vars(ServerLimits())))
    with open_socket(args.host, args.port) as listener:
        app = create_app(load_captioner([args.model], args), limits)
        print(get_url(listener), flush=True)
        create_server(app, args.verbose).run([listener])
