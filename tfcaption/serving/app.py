"""The ASGI application: its routes, and the HTTP status of each error."""

import asyncio
import json
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from starlette.applications import Starlette
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from tfcaption.data.images import ImageError, read_image_size
from tfcaption.errors import InputError
from tfcaption.export.warmup import create_warmup_image
from tfcaption.serving.batching import BatchQueue, Instance, QueueFullError, caption_instances
from tfcaption.serving.body_limit import BodyLimitMiddleware
from tfcaption.serving.limits import ServerLimits
from tfcaption.serving.page import format_card, render_page
from tfcaption.serving.protocol import (
    PredictRequest,
    format_predict_response,
    parse_keywords,
    parse_predict_request,
)

if TYPE_CHECKING:
    from tfcaption.captioner import Captioner
    from tfcaption.inference.caption import Caption

MODEL_PATHS = ("/v1/models/caption", "/v1/models/caption/versions/1")
MODEL_STATUS = {
    "model_version_status": [
        {"version": "1", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    ]
}


def create_app(captioner: Captioner, limits: ServerLimits | None = None) -> Starlette:
    """Return the application that serves `captioner`. Its graph is traced before this returns.

    Args:
        captioner: A model whose backbone reads pixels.
        limits: By default, `ServerLimits()`.
    """
    limits = limits or ServerLimits()
    service = CaptionService(captioner, limits)
    routes = [
        Route("/", service.get_page),
        Route("/cards", service.create_cards, methods=["POST"]),
        Route("/health", service.get_health),
    ]
    for path in MODEL_PATHS:
        routes.append(Route(path, service.get_model_status))
        routes.append(Route(f"{path}:predict", service.create_predictions, methods=["POST"]))
    handled_errors = HTTPException, InputError, QueueFullError, ClientDisconnect, Exception
    return Starlette(
        routes=routes,
        middleware=[Middleware(BodyLimitMiddleware, limits.max_body_bytes)],
        exception_handlers=dict.fromkeys(handled_errors, _create_error_response),
        lifespan=service.run_worker,
    )


class CaptionService:
    """The route handlers, which share one `BatchQueue`."""

    def __init__(self, captioner: Captioner, limits: ServerLimits) -> None:
        encoders = [bundle.encoder for bundle in captioner.bundles]
        if not all(encoder.backbone.reads_pixels for encoder in encoders):
            raise InputError(
                "Cannot serve a run that was trained on precomputed features: it has no backbone "
                "that computes them from an uploaded image."
            )
        needs_boxes = any("boxes" in encoder.required_inputs for encoder in encoders)
        [result] = caption_instances(
            captioner, [Instance(create_warmup_image(), boxes=() if needs_boxes else None)]
        )
        if isinstance(result, Exception):
            raise result
        self.limits = limits
        self.queue = BatchQueue(captioner, limits.max_queue_length)
        self.page = render_page(captioner)

    @asynccontextmanager
    async def run_worker(self, app: Starlette) -> AsyncIterator[None]:
        worker = asyncio.create_task(self.queue.process_batches())
        try:
            yield
        finally:
            worker.cancel()

    async def get_page(self, request: Request) -> Response:
        return HTMLResponse(self.page)

    async def get_health(self, request: Request) -> Response:
        health = {"status": "ok", "queue_length": self.queue.length}
        return JSONResponse(health | {"limits": vars(self.limits)})

    async def get_model_status(self, request: Request) -> Response:
        return JSONResponse(MODEL_STATUS)

    async def create_predictions(self, request: Request) -> Response:
        parsed = await _read_request(request)
        captions = await self._caption_instances(parsed.instances)
        return JSONResponse(format_predict_response(captions, parsed.is_columnar))

    async def create_cards(self, request: Request) -> Response:
        """Answer the front page, with each image's thumbnail, caption and attention."""
        captions = await self._caption_instances((await _read_request(request)).instances)
        return JSONResponse([await asyncio.to_thread(format_card, x) for x in captions])

    async def _caption_instances(self, instances: Sequence[Instance]) -> list[Caption]:
        """Return the captions of one request, or raise the first instance's error."""
        if not instances:
            raise InputError("The request has no image.")
        if len(instances) > self.limits.max_queue_length:
            raise HTTPException(
                413,
                f"A request may have at most {self.limits.max_queue_length} images. "
                f"Received: {len(instances):,}",
            )
        await asyncio.to_thread(self._check_image_sizes, instances)
        captions = []
        for index, result in enumerate(await self.queue.submit_instances(instances)):
            if isinstance(result, InputError):
                raise InputError(f"Image {index}: {result}")
            if isinstance(result, Exception):
                raise HTTPException(500, "Captioning failed. The server's log has the cause.")
            captions.append(result)
        return captions

    def _check_image_sizes(self, instances: Sequence[Instance]) -> None:
        for index, instance in enumerate(instances):
            try:
                height, width = read_image_size(instance.image)
            except ImageError as error:
                raise InputError(f"Image {index}: {error}") from error
            if height * width > self.limits.max_pixels:
                raise HTTPException(
                    413,
                    f"Image {index}: {width} × {height} exceeds the limit of "
                    f"{self.limits.max_pixels:,} pixels.",
                )


async def _read_request(request: Request) -> PredictRequest:
    """Parse a multipart form, or else JSON: `curl -d` labels JSON as a URL-encoded form."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return await asyncio.to_thread(parse_predict_request, await request.body())
    async with request.form() as form:
        images = []
        for name, value in form.multi_items():
            if isinstance(value, UploadFile):
                images.append(await value.read())
            elif name != "keywords":
                raise InputError(
                    f"A form has files and keywords. Received the text field {name!r}."
                )
        keywords = parse_keywords(form.getlist("keywords"))
    return PredictRequest([Instance(image, keywords) for image in images])


async def _create_error_response(request: Request, error: Exception) -> Response:
    headers: Mapping[str, Any] | None = None
    match error:
        case HTTPException():
            status, message, headers = error.status_code, error.detail, error.headers
        case QueueFullError():
            status, message, headers = 503, str(error), {"Retry-After": "1"}
        case InputError() | ClientDisconnect():
            status, message = 400, str(error)
        case _:
            status, message = 500, "Internal error. The server's log has the cause."
    # ASCII escapes keep a lone surrogate, which JSON input can contain, from failing the encoding.
    return Response(json.dumps({"error": message}), status, headers, "application/json")
