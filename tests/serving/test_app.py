import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from local_server import encode_image, send_request
from urllib3 import encode_multipart_formdata

from tfcaption.data import Box
from tfcaption.errors import InputError
from tfcaption.serving.app import create_app


def wait_for_queue_length(url, expected):
    deadline = time.monotonic() + 60
    while send_request(url, path="/health")[1]["queue_length"] != expected:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def send_form(url, fields):
    body, content_type = encode_multipart_formdata(fields)
    return send_request(url, body, headers={"Content-Type": content_type})


def test_status_routes(start_server):
    url = start_server(max_pixels=99)
    [version] = send_request(url, path="/v1/models/caption")[1]["model_version_status"]
    assert (version["version"], version["state"]) == ("1", "AVAILABLE")
    assert send_request(url, path="/health")[1]["limits"]["max_pixels"] == 99
    assert send_request(url, path="/v1/models/other") == (404, {"error": "Not Found"})
    assert send_request(url)[0] == 405


def test_row_columnar_and_multipart_formats(start_server, captioner, create_png):
    url, images = start_server(), [encode_image(create_png(width)) for width in (5, 6)]
    status, response = send_request(url, {"instances": images})
    assert status == 200
    assert response["predictions"][1] == {
        "caption": "width 6",
        "score": -1.0,
        "confidence": 0.75,
        "finished": True,
        "ok": True,
        "words": ["width", "6"],
        "attention": [[1, 0, 0, 0], [0, 1, 0, 0]],
    }

    inputs = {"images": images, "keywords": [["dog", ""], []]}
    request = {"signature_name": "with_keywords", "inputs": inputs}
    _, response = send_request(url, request, "/v1/models/caption/versions/1:predict")
    assert response["outputs"]["caption"] == ["width 5 dog", "width 6"]

    send_request(url, {"instances": [{"images": images[0], "boxes": [[1, 2, 3, 4.5]]}]})
    assert captioner.calls[-1] == (1, (), [(Box(1, 2, 3, 4.5),)])

    _, response = send_form(url, [("images", ("a.png", create_png(7))), ("keywords", "狗")])
    assert response["predictions"][0]["caption"] == "width 7 狗"
    assert send_form(url, [("images", "dog.jpg")])[0] == 400
    assert send_request(url, b"text", headers={"Content-Type": "multipart/form-data"})[0] == 400


def test_malformed_requests_get_400_without_reaching_model(start_server, captioner, create_png):
    url, image = start_server(), encode_image(create_png(5))
    for body, message in [
        (b"\xff{", "not valid JSON"),
        (b"[" * 1_000_000, "not valid JSON"),
        (b"[]", '"instances"'),
        ({"instances": [image], "inputs": [image]}, "either"),
        ({"instances": []}, "no image"),
        ({"instances": [f"{url}/health"]}, "URLs are not read"),
        ({"instances": [{"b64": "a"}]}, "base64"),
        ({"instances": [image, encode_image(b"text")]}, "Image 1: not an image"),
        ({"instances": [{"image": image}]}, "needs images"),
        ({"instances": [image], "signature_name": "with_keywords"}, "images and keywords"),
        ({"instances": [image], "signature_name": ["\ud800"]}, "signature_name"),
        ({"instances": [{"images": image, "keywords": "dog"}]}, "list of strings"),
        ({"instances": [{"images": image, "keywords": ["a" * 1001]}]}, "at most 1,000"),
        ({"instances": [{"images": image, "boxes": [[0, 0, 1, float("nan")]]}]}, "boxes"),
        ({"inputs": {"images": [image], "keywords": []}}, "equally long"),
    ]:
        status, response = send_request(url, body)
        assert status == 400 and message in response["error"]
    assert captioner.calls == []


def test_limits_get_413(start_server, captioner, create_png):
    url = start_server(max_body_bytes=10_000, max_pixels=64, max_queue_length=2)
    image = encode_image(create_png(8))
    for body, headers, message in [
        (bytes(20_000_000), {}, "10,000 bytes"),
        (iter([bytes(6000)] * 3), {}, "10,000 bytes"),
        (b"", {"Content-Length": str(2**40)}, "10,000 bytes"),
        ({"instances": [encode_image(create_png(9))]}, {}, "64 pixels"),
        ({"instances": [image] * 3}, {}, "at most 2 images"),
    ]:
        status, response = send_request(url, body, headers=headers)
        assert status == 413 and message in response["error"]
    assert captioner.calls == []
    assert send_request(url, {"instances": [image] * 2})[0] == 200


def test_failures_and_full_queue_cost_no_other_request(start_server, captioner, create_png):
    url = start_server(max_queue_length=7)
    instances = [encode_image(create_png(width)) for width in (5, 6, 7, 13)]
    instances.append(encode_image(create_png(200, 200)[:2000]))  # A whole header, truncated data.
    instances += [{"images": instances[0], "keywords": [word]} for word in ("unknown", "dog")]
    captioner.is_released.clear()
    with ThreadPoolExecutor(len(instances)) as clients:
        futures = [clients.submit(send_request, url, {"instances": [x]}) for x in instances]
        try:
            wait_for_queue_length(url, 7)
            status, response = send_request(url, {"instances": instances[:1]})
        finally:
            captioner.is_released.set()
    assert status == 503 and "queue is full" in response["error"]
    statuses, responses = zip(*(future.result() for future in futures), strict=True)
    assert statuses == (200, 200, 200, 500, 400, 400, 200)
    captions = [x["predictions"][0]["caption"] for x in responses if "predictions" in x]
    assert captions == ["width 5", "width 6", "width 7", "width 5 dog"]
    assert send_request(url, {"instances": instances[:1]})[0] == 200


def test_waiting_requests_share_a_batch(start_server, captioner, create_png):
    url, body = start_server(), {"instances": [encode_image(create_png(5))]}
    captioner.is_released.clear()
    with ThreadPoolExecutor(8) as clients:
        responses = clients.map(send_request, [url] * 8, [body] * 8)
        try:
            wait_for_queue_length(url, 8)
        finally:
            captioner.is_released.set()
    assert [status for status, _ in responses] == [200] * 8
    assert len(captioner.calls) <= 2


def test_precomputed_features_are_refused(captioner):
    captioner.bundles[0].encoder.backbone.reads_pixels = False
    with pytest.raises(InputError, match="precomputed features"):
        create_app(captioner)
