"""Dynamic batching: the images of concurrent requests go through the model together."""

import asyncio
import logging
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tfcaption.data import Box
from tfcaption.errors import InputError
from tfcaption.features.extraction import BATCH_SIZE

if TYPE_CHECKING:
    from tfcaption.captioner import Captioner
    from tfcaption.inference.caption import Caption

# Clients that were answered together send their next requests within a few milliseconds.
BATCH_DELAY_SECONDS = 0.01

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Instance:
    """One encoded image of a request, with its optional keywords and boxes."""

    image: bytes
    keywords: tuple[str, ...] = ()
    boxes: tuple[Box, ...] | None = None


class QueueFullError(Exception):
    """The queue has no room for a request's images."""


class BatchQueue:
    """A bounded queue of instances, which `process_batches` captions in a worker thread.

    Args:
        captioner: The model.
        max_length: The maximum number of instances that are waiting or being captioned.

    Attributes:
        length: The number of instances that are waiting or being captioned.
    """

    def __init__(self, captioner: Captioner, max_length: int) -> None:
        self.captioner = captioner
        self.max_length = max_length
        self.length = 0
        self._pending: deque[tuple[Instance, asyncio.Future[Caption | Exception]]] = deque()
        self._has_pending = asyncio.Event()

    async def submit_instances(self, instances: Sequence[Instance]) -> list[Caption | Exception]:
        """Queue all of `instances`, or none, and return each one's caption or error.

        Raises:
            QueueFullError: If they do not fit.
        """
        if self.length + len(instances) > self.max_length:
            raise QueueFullError(
                f"The queue is full: it holds {self.length} of at most {self.max_length} images, "
                f"and the request has {len(instances)}. Try again."
            )
        futures = [asyncio.get_running_loop().create_future() for _ in instances]
        self._pending.extend(zip(instances, futures, strict=True))
        self.length += len(instances)
        self._has_pending.set()
        return await asyncio.gather(*futures)

    async def process_batches(self) -> None:
        """Caption the queued instances, oldest first, until the task is cancelled."""
        while await self._has_pending.wait():
            if len(self._pending) < BATCH_SIZE:
                await asyncio.sleep(BATCH_DELAY_SECONDS)
            batch_size = min(len(self._pending), BATCH_SIZE)
            batch = [self._pending.popleft() for _ in range(batch_size)]
            if not self._pending:
                self._has_pending.clear()
            instances = [instance for instance, _ in batch]
            results = await asyncio.to_thread(caption_instances, self.captioner, instances)
            self.length -= batch_size
            for (_, future), result in zip(batch, results, strict=True):
                if not future.cancelled():
                    future.set_result(result)


def caption_instances(
    captioner: Captioner, instances: Sequence[Instance]
) -> list[Caption | Exception]:
    """Return each instance's caption or error. Instances with equal keywords share a batch."""
    groups: dict[tuple, list[int]] = {}
    for index, instance in enumerate(instances):
        groups.setdefault((instance.keywords, instance.boxes is None), []).append(index)
    results: dict[int, Caption | Exception] = {}
    for indices in groups.values():
        group_results = _caption_group(captioner, [instances[index] for index in indices])
        results.update(zip(indices, group_results, strict=True))
    return [results[index] for index in range(len(instances))]


def _caption_group(captioner: Captioner, group: Sequence[Instance]) -> list[Caption | Exception]:
    images, keywords = [instance.image for instance in group], group[0].keywords
    boxes = None if group[0].boxes is None else [instance.boxes or () for instance in group]
    try:
        return [result for _, result in captioner.stream(images, keywords=keywords, boxes=boxes)]
    except Exception as error:  # No request may stop the worker, or fail another request.
        if len(group) > 1:
            return [_caption_group(captioner, [instance])[0] for instance in group]
        if not isinstance(error, InputError):
            logger.exception("Captioning failed.")
        return [error]
