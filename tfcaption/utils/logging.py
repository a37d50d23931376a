"""The default handler of the `tfcaption` logger."""

import logging
import sys


class StderrHandler(logging.Handler):
    """Writes to the current `sys.stderr`, which progress bars and notebooks replace."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)


def configure_logging() -> None:
    """Send the package's messages of level INFO and above to stderr, and to no other handler."""
    logger = logging.getLogger("tfcaption")
    logger.addHandler(StderrHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
