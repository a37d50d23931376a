"""The limits on a server's input."""

from dataclasses import dataclass

from tfcaption.errors import InputError


@dataclass(frozen=True)
class ServerLimits:
    """Bounds on the memory and time that requests can take.

    Attributes:
        max_body_bytes: The size of one request body.
        max_pixels: The width × height of one image, read from its header.
        max_queue_length: The number of images that are waiting or being captioned.
    """

    max_body_bytes: int = 32 * 2**20
    max_pixels: int = 52_000_000  # A "50 megapixel" camera makes up to 51.9 million.
    max_queue_length: int = 64

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value < 1:
                raise InputError(f"`{name}` must be 1 or more. Received: {value}", parameter=name)
