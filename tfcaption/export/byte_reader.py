"""Parse a binary file in core TensorFlow ops. Reading past its end gives zeros."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

MAX_BLOCKS = 2**16  # Bounds the time spent on a file of tiny segments or chunks.
NO_OFFSET = 2**40  # An offset past the end of any file.


class ByteReader:
    """A file's bytes. Offsets are int64; `read_integer` and `has_tag` also take vectors."""

    def __init__(self, contents: tf.Tensor) -> None:
        self.contents = contents
        self.bytes = tf.io.decode_raw(contents + b"\0", tf.uint8)
        self.size = tf.size(self.bytes, tf.int64) - 1

    def read_bytes(self, offsets: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.bytes, tf.minimum(offsets, self.size))

    def read_integer(
        self, offset: tf.Tensor, length: int = 1, little_endian: bool = False
    ) -> tf.Tensor:
        """Return the unsigned integer of `length` bytes at `offset`."""
        offset = tf.convert_to_tensor(offset, tf.int64)
        if length == 1:
            return tf.cast(self.read_bytes(offset), tf.int64)
        byte_indices = np.arange(length, dtype=np.int64)
        digits = tf.cast(self.read_bytes(tf.expand_dims(offset, -1) + byte_indices), tf.int64)
        return tf.reduce_sum(
            digits * 256 ** (byte_indices if little_endian else byte_indices[::-1]), axis=-1
        )

    def has_tag(self, offset: tf.Tensor, tag: bytes) -> tf.Tensor:
        return self.read_integer(offset, len(tag)) == int.from_bytes(tag, "big")

    def read_slice(self, start: tf.Tensor, end: tf.Tensor) -> tf.Tensor:
        start = tf.minimum(tf.cast(start, tf.int64), self.size)
        return tf.strings.substr(self.contents, start, end - start)

    def list_blocks(
        self, start: tf.Tensor, get_next_offset: Callable[[tf.Tensor], tf.Tensor]
    ) -> tf.Tensor:
        """Return the offsets of a chain of blocks, which ends at the first offset past the file."""
        offsets = tf.TensorArray(tf.int64, 0, dynamic_size=True, element_shape=[])
        _, offsets = tf.while_loop(
            lambda offset, _: offset < self.size,
            lambda offset, visited: (
                get_next_offset(offset),
                visited.write(visited.size(), offset),
            ),
            (tf.convert_to_tensor(start, tf.int64), offsets),
            maximum_iterations=MAX_BLOCKS,
            parallel_iterations=1,
        )
        return offsets.stack()


def find_first(offsets: tf.Tensor, is_match: tf.Tensor) -> tf.Tensor:
    """Return the lowest of `offsets` where `is_match`, or `NO_OFFSET`."""
    return tf.minimum(tf.reduce_min(tf.where(is_match, offsets, create_no_offset())), NO_OFFSET)


def create_no_offset() -> tf.Tensor:
    return tf.constant(NO_OFFSET, tf.int64)
