"""TensorFlow Serving's REST predict format, with the inputs and outputs of the SavedModel."""

import base64
import json
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tfcaption.data import Box
from tfcaption.errors import InputError
from tfcaption.outputs.records import Record, create_record
from tfcaption.serving.batching import Instance

if TYPE_CHECKING:
    from tfcaption.inference.caption import Caption

SIGNATURE_INPUTS = {
    "serving_default": {"images"},
    "with_keywords": {"images", "keywords"},
    "with_boxes": {"images", "boxes"},
}
INPUT_NAMES = ("images", "keywords", "boxes")
MAX_KEYWORD_CHARACTERS = 1000  # of one instance
MAX_BOXES = 1000
MAX_COORDINATE = 2**31
DECIMAL_PLACES = 4


@dataclass(frozen=True)
class PredictRequest:
    """A parsed request. One in the columnar format (`inputs`) is answered in that format."""

    instances: list[Instance]
    is_columnar: bool = False


def parse_predict_request(body: bytes) -> PredictRequest:
    """Parse a JSON body in the row format (`instances`) or the columnar format (`inputs`).

    Raises:
        InputError: If the body is not such a request.
    """
    try:
        request = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The request body is not valid JSON: {error}") from None
    match request:
        case {"instances": list(rows)} if "inputs" not in request:
            pass
        case {"inputs": list(rows)} if "instances" not in request:
            pass
        case {"inputs": dict(columns)} if "instances" not in request:
            rows = _transpose_columns(columns)
        case _:
            raise InputError(
                'Expected a JSON object with either "instances" or "inputs", such as '
                '{"instances": [{"b64": "..."}]}.'
            )
    signature = request.get("signature_name") or "serving_default"
    if not isinstance(signature, str) or signature not in SIGNATURE_INPUTS:
        raise InputError(
            f"signature_name must be one of {', '.join(SIGNATURE_INPUTS)}. "
            f"Received: {reprlib.repr(signature)}"
        )
    instances = [_parse_instance(row, SIGNATURE_INPUTS[signature]) for row in rows]
    return PredictRequest(instances, is_columnar="inputs" in request)


def parse_keywords(keywords: Any) -> tuple[str, ...]:
    """Return the non-empty items of a list of strings."""
    if not isinstance(keywords, list) or not all(isinstance(word, str) for word in keywords):
        raise InputError(f"keywords must be a list of strings. Received: {reprlib.repr(keywords)}")
    if (length := sum(map(len, keywords))) > MAX_KEYWORD_CHARACTERS:
        raise InputError(
            f"keywords may have at most {MAX_KEYWORD_CHARACTERS:,} characters. Received: {length:,}"
        )
    return tuple(word for word in keywords if word.strip())


def format_predict_response(captions: Sequence[Caption], is_columnar: bool) -> dict[str, Any]:
    """Return `{"predictions": rows}`, or `{"outputs": columns}` if `is_columnar`."""
    rows = [_format_prediction(caption) for caption in captions]
    if not is_columnar:
        return {"predictions": rows}
    names = dict.fromkeys(name for row in rows for name in row)
    return {"outputs": {name: [row.get(name) for row in rows] for name in names}}


def _transpose_columns(columns: dict[str, Any]) -> list[dict[str, Any]]:
    if not all(isinstance(column, list) for column in columns.values()):
        raise InputError('Each value of "inputs" must be a list, with an item for each image.')
    if len(lengths := {len(column) for column in columns.values()}) > 1:
        raise InputError(f'The lists of "inputs" must be equally long. Received: {sorted(lengths)}')
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _parse_instance(row: Any, required_names: set[str]) -> Instance:
    inputs = row if isinstance(row, dict) and "b64" not in row else {"images": row}
    if not required_names <= inputs.keys() <= set(INPUT_NAMES):
        raise InputError(
            f"An instance needs {' and '.join(sorted(required_names))}, and may only have "
            f"{', '.join(INPUT_NAMES)}. Received: {reprlib.repr(list(inputs))}"
        )
    return Instance(
        _parse_image(inputs["images"]),
        parse_keywords(inputs.get("keywords", [])),
        _parse_boxes(inputs["boxes"]) if "boxes" in inputs else None,
    )


def _parse_image(value: Any) -> bytes:
    match value:
        case {"b64": str(text)} if len(value) == 1:
            try:
                return base64.b64decode(text)
            except ValueError as error:
                raise InputError(f'"b64" is not valid base64: {error}') from None
    raise InputError(
        'An image must be {"b64": "..."}, its file in base64. Paths and URLs are not read. '
        f"Received: {reprlib.repr(value)}"
    )


def _parse_boxes(boxes: Any) -> tuple[Box, ...]:
    def is_box(box: Any) -> bool:
        is_list = isinstance(box, list) and len(box) == 4
        return is_list and all(type(x) in (int, float) and abs(x) < MAX_COORDINATE for x in box)

    if not isinstance(boxes, list) or len(boxes) > MAX_BOXES or not all(map(is_box, boxes)):
        raise InputError(
            f"boxes must be a list of at most {MAX_BOXES:,} [x, y, width, height], in pixels. "
            f"Received: {reprlib.repr(boxes)}"
        )
    return tuple(Box(*box) for box in boxes)


def _format_prediction(caption: Caption) -> Record:
    prediction = create_record(caption) | {"ok": True, "words": list(caption.words)}
    explanation = caption.explanation
    for name, values in ("attention", explanation.attention), ("regions", explanation.boxes):
        if values is not None:
            prediction[name] = np.round(values.astype(float), DECIMAL_PLACES).tolist()
    if explanation.attributes:
        prediction["attributes"] = list(explanation.attributes)
    return prediction
