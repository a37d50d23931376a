"""Warm-up requests, which TensorFlow Serving runs before it makes a version available."""

import io
from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf
from PIL import Image

WARMUP_PATH = Path("assets.extra", "tf_serving_warmup_requests")
IMAGE_SIZE = 64

# Field numbers in tensorflow_serving/apis. Its Python package is not needed to write five fields.
LOG_PREDICT_LOG = 6
PREDICT_LOG_REQUEST = 1
REQUEST_MODEL_SPEC, REQUEST_INPUTS = 1, 2
MODEL_SPEC_SIGNATURE_NAME = 3
MAP_KEY, MAP_VALUE = 1, 2
LENGTH_DELIMITED = 2  # The wire type of strings and messages.


def create_warmup_image() -> bytes:
    """Return a small JPEG file."""
    buffer = io.BytesIO()
    Image.linear_gradient("L").resize((IMAGE_SIZE, IMAGE_SIZE)).convert("RGB").save(buffer, "JPEG")
    return buffer.getvalue()


def write_warmup_requests(directory: Path, requests: Mapping[str, Mapping[str, tf.Tensor]]) -> None:
    """Write one `PredictionLog` record for each signature.

    Args:
        directory: The SavedModel's directory.
        requests: By signature name, its input tensors.
    """
    path = directory / WARMUP_PATH
    path.parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(path)) as writer:
        for signature_name, inputs in requests.items():
            model_spec = _encode_field(MODEL_SPEC_SIGNATURE_NAME, signature_name.encode())
            request = _encode_field(REQUEST_MODEL_SPEC, model_spec)
            for name, tensor in inputs.items():
                value = tf.make_tensor_proto(tensor).SerializeToString()
                entry = _encode_field(MAP_KEY, name.encode()) + _encode_field(MAP_VALUE, value)
                request += _encode_field(REQUEST_INPUTS, entry)
            predict_log = _encode_field(PREDICT_LOG_REQUEST, request)
            writer.write(_encode_field(LOG_PREDICT_LOG, predict_log))


def _encode_field(number: int, content: bytes) -> bytes:
    """Return a length-delimited field in the protocol buffer wire format."""
    return _encode_varint(number << 3 | LENGTH_DELIMITED) + _encode_varint(len(content)) + content


def _encode_varint(value: int) -> bytes:
    high_bits, low_bits = divmod(value, 128)
    return bytes([low_bits | 128]) + _encode_varint(high_bits) if high_bits else bytes([low_bits])
