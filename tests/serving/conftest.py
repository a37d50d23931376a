"""A server on a free loopback port, in front of a fake model."""

import io
import threading
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
from local_server import run_local_server
from PIL import Image

from tfcaption.data import ImageError, read_image
from tfcaption.errors import InputError
from tfcaption.inference.caption import Caption
from tfcaption.plots.explanation import Explanation
from tfcaption.serving.limits import ServerLimits


class FakeCaptioner:
    """Captions an image with its width and keywords. It blocks while `is_released` is clear."""

    recipe, language = SimpleNamespace(paper="keyword"), "en"
    vocabulary = SimpleNamespace(words=["dog"])

    def __init__(self):
        backbone = SimpleNamespace(reads_pixels=True)
        encoder = SimpleNamespace(
            backbone=backbone, accepted_inputs={"keywords"}, required_inputs=()
        )
        self.bundles = [SimpleNamespace(encoder=encoder)]
        self.calls = []
        self.is_released = threading.Event()
        self.is_released.set()

    def stream(self, images, keywords, boxes):
        self.calls.append((len(images), keywords, boxes))
        assert self.is_released.wait(60)
        if "unknown" in keywords:
            raise InputError("The vocabulary lacks 'unknown'.")
        for image in images:
            try:
                width = read_image(image).shape[1]
            except ImageError as error:
                yield image, error
                continue
            if width == 13:
                raise RuntimeError("A defect.")
            words = ("width", str(width), *keywords)
            explanation = Explanation(attention=np.eye(4)[: len(words)], grid=(2, 2))
            fields = {"keywords": keywords, "explanation": explanation, "confidence": 0.75}
            yield image, Caption(" ".join(words), words, -1.0, True, image, **fields)


@pytest.fixture
def captioner():
    return FakeCaptioner()


@pytest.fixture
def start_server(captioner):
    """Return a function from limits to a running server's URL."""
    with ExitStack() as stack:

        def start_with_limits(**limits):
            url = stack.enter_context(run_local_server(captioner, ServerLimits(**limits)))
            captioner.calls.clear()  # The warm-up.
            return url

        yield start_with_limits
        captioner.is_released.set()


@pytest.fixture
def create_png():
    def encode_png(width, height=8):
        buffer = io.BytesIO()
        Image.effect_noise((width, height), 50).save(buffer, "PNG")
        return buffer.getvalue()

    return encode_png
