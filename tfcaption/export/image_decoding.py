"""Decode image files to upright RGB in core TensorFlow ops, for the SavedModel.

The pixels equal those of `tfcaption.data.read_image`, except that ICC profiles are not applied, and
TIFF, AVIF and HEIC are rejected. TensorFlow's decoders alone ignore EXIF, a GIF's transparency and
a BMP's palette, and one invalid file fails a whole batch, so each format's header is parsed here.
Reading past the end of a file gives zeros and never fails; a decoder, which can fail, runs inside
`_try_decoding`. A rejected image is represented by an image with no pixels.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import tensorflow as tf

from tfcaption.data import MAX_PIXELS
from tfcaption.export.byte_reader import ByteReader, create_no_offset, find_first

# Three bits for each EXIF orientation: transpose, then flip the rows, then flip the columns.
ORIENTATION_STEPS = (np.c_[[0, 0, 1, 3, 2, 4, 5, 7, 6]] >> [2, 1, 0] & 1).astype(np.uint8)

# Pixels [height, width, channels], and the offset of the EXIF block.
type DecodedImage = tuple[tf.Tensor, tf.Tensor]


@tf.autograph.experimental.do_not_convert
def decode_images(
    encoded: tf.Tensor, resize: Callable[[tf.Tensor], tf.Tensor]
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Decode a batch of JPEG, PNG, GIF, BMP or WebP files.

    Args:
        encoded: `[batch]` strings, the files' bytes.
        resize: Turns one uint8 `[height, width, 3]` image into a static `[size, size, 3]`.
            It is traced without AutoGraph.

    Returns:
        The pixels, `[batch, size, size, 3]`; each image's upright height and width, int32
        `[batch, 2]`; and `is_valid`, bool `[batch]`. An image that is unreadable, truncated or
        larger than `MAX_PIXELS` is not valid, and has zeros for its pixels and size.
    """

    @tf.function(input_signature=[tf.TensorSpec([], tf.string)], autograph=False)
    def decode_image(contents: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        image = _decode_file(ByteReader(contents))
        is_valid = tf.size(image) > 0
        pixels = resize(tf.cond(is_valid, lambda: image, lambda: tf.zeros([1, 1, 3], tf.uint8)))
        return tf.where(is_valid, pixels, tf.zeros_like(pixels)), tf.shape(image)[:2], is_valid

    outputs = decode_image.get_concrete_function().structured_outputs
    specs = tuple(tf.TensorSpec(output.shape, output.dtype) for output in outputs)
    return tf.map_fn(
        decode_image, tf.convert_to_tensor(encoded, tf.string), fn_output_signature=specs
    )


def _decode_file(file: ByteReader) -> tf.Tensor:
    decoders = {
        (0, b"\xff\xd8\xff"): _decode_jpeg,
        (0, b"\x89PNG"): _decode_png,
        (0, b"GIF8"): _decode_gif,
        (0, b"BM"): _decode_bmp,
    }
    if hasattr(tf.raw_ops, "DecodeWebP"):
        decoders[8, b"WEBP"] = _decode_webp
    branches: list[Callable[[], DecodedImage]] = [
        partial(decode, file) for decode in decoders.values()
    ]
    branches.append(lambda: (_create_empty_image(), create_no_offset()))
    matches = tf.stack([*(file.has_tag(offset, tag) for offset, tag in decoders), True])
    image, exif = tf.switch_case(tf.argmax(matches, output_type=tf.int32), branches)
    image = tf.cond(tf.shape(image)[2] == 4, lambda: _composite_over_white(image), lambda: image)
    image = tf.cond(exif < file.size, lambda: _apply_orientation(image, file, exif), lambda: image)
    return tf.ensure_shape(image, [None, None, 3])


def _decode_jpeg(file: ByteReader) -> DecodedImage:
    def get_next_offset(offset: tf.Tensor) -> tf.Tensor:
        marker = file.read_integer(offset, 2)
        # Padding, stray bytes and markers that have no length are skipped one byte at a time.
        has_no_length = (
            (marker < 0xFFC0) | (marker == 0xFFFF) | (marker >= 0xFFD0) & (marker <= 0xFFD9)
        )
        step = tf.where(has_no_length, tf.ones_like(offset), 2 + file.read_integer(offset + 2, 2))
        return tf.where(marker == 0xFFDA, create_no_offset(), offset + step)  # Start of scan.

    segments = file.list_blocks(2, get_next_offset)
    markers = file.read_integer(segments, 2)
    frame = find_first(
        segments, _is_in(markers, {*range(0xFFC0, 0xFFD0)} - {0xFFC4, 0xFFC8, 0xFFCC})
    )
    exif = find_first(segments, (markers == 0xFFE1) & file.has_tag(segments + 4, b"Exif\0\0"))
    image = _try_decoding(
        lambda contents: tf.io.decode_jpeg(contents, 3, dct_method="INTEGER_ACCURATE"),
        file.contents,
        _is_valid_size(file.read_integer(frame + 5, 2), file.read_integer(frame + 7, 2)),
    )
    return image, exif + 10


def _decode_png(file: ByteReader) -> DecodedImage:
    chunks = file.list_blocks(8, lambda offset: offset + 12 + file.read_integer(offset, 4))
    is_valid_size = file.has_tag(12, b"IHDR") & _is_valid_size(
        file.read_integer(20, 4), file.read_integer(16, 4)
    )
    # With 4 channels, the decoder makes an opaque file of under 8 bits almost transparent.
    has_alpha = (file.read_integer(25) >= 4) | tf.reduce_any(file.has_tag(chunks + 4, b"tRNS"))
    image = tf.cond(
        has_alpha,
        lambda: _try_decoding(
            lambda contents: tf.io.decode_png(contents, 4), file.contents, is_valid_size
        ),
        lambda: _try_decoding(
            lambda contents: tf.io.decode_png(contents, 3), file.contents, is_valid_size
        ),
    )
    return image, find_first(chunks, file.has_tag(chunks + 4, b"eXIf")) + 8


def _decode_gif(file: ByteReader) -> DecodedImage:
    """Decode the first frame's palette indices as a grayscale GIF, then apply the palette."""

    def get_palette_size(flags: tf.Tensor) -> tf.Tensor:
        return flags // 128 * 6 * 2 ** (flags % 8)

    def find_data_end(offset: tf.Tensor) -> tf.Tensor:
        """Return the end of a sequence of data blocks; past the file's end if truncated."""

        def get_next_offset(block: tf.Tensor) -> tf.Tensor:
            length = file.read_integer(block)
            return tf.where(length > 0, block + 1 + length, create_no_offset())

        blocks = file.list_blocks(offset, get_next_offset)
        return find_first(blocks, file.read_integer(blocks) == 0) + 1

    blocks = file.list_blocks(
        13 + get_palette_size(file.read_integer(10)),
        lambda offset: tf.cond(
            file.has_tag(offset, b"!"), lambda: find_data_end(offset + 2), create_no_offset
        ),
    )
    frame = find_first(blocks, file.has_tag(blocks, b","))
    control = find_first(blocks, file.has_tag(blocks, b"!\xf9"))
    left, top, width, height = tf.unstack(
        file.read_integer(frame + np.arange(1, 9, 2), 2, little_endian=True)
    )
    screen = tf.maximum(
        file.read_integer([8, 6], 2, little_endian=True), [top + height, left + width]
    )
    flags = file.read_integer(frame + 9)
    data = frame + 10 + get_palette_size(flags)
    end = find_data_end(data + 1)

    size = file.read_slice(frame + 5, frame + 9)
    gray_palette = np.arange(256, dtype=np.uint8).repeat(3).tobytes()
    interlace = tf.where(flags // 64 % 2 == 1, b"\x40", b"\0")
    header = [b"GIF89a", size, b"\xf7\0\0" + gray_palette + b",\0\0\0\0", size, interlace]
    indices = _try_decoding(
        lambda contents: tf.io.decode_gif(contents)[0],
        tf.strings.join([*header, file.read_slice(data, end), b";"]),
        (end <= file.size) & _is_valid_size(screen[0], screen[1]),
    )

    def apply_palette() -> tf.Tensor:
        transparent = file.read_integer(control + 3) % 2 == 1
        transparent_index = file.read_integer(control + 6) * tf.cast(transparent, tf.int64)
        start = tf.where(flags >= 128, frame + 10, 13)
        palette = file.read_bytes(start + np.arange(768).reshape(256, 3))
        is_transparent = transparent & (tf.range(256, dtype=tf.int64)[:, None] == transparent_index)
        margins = [[top, screen[0] - top - height], [left, screen[1] - left - width]]
        canvas = tf.pad(
            tf.cast(indices[..., 0], tf.int32),
            margins,
            constant_values=tf.cast(transparent_index, tf.int32),
        )
        return tf.gather(tf.where(is_transparent, np.uint8(255), palette), canvas)

    return tf.cond(tf.size(indices) > 0, apply_palette, _create_empty_image), create_no_offset()


def _decode_bmp(file: ByteReader) -> DecodedImage:
    """Decode an uncompressed file of 1, 4, 8, 24 or 32 bits per pixel."""
    fields = file.read_integer([10, 14, 18, 22, 30], 4, little_endian=True)
    start, header, width, height, compression = tf.unstack(fields)
    bits = file.read_integer(28, 2, little_endian=True)
    top_down = height >= 2**31
    height = tf.where(top_down, 2**32 - height, height)
    stride = (width * bits + 31) // 32 * 4
    masks = file.read_integer([54, 58, 62, 66], 4, little_endian=True)
    byte_masks = [0xFF, 0xFF00, 0xFF0000, 0xFF000000]
    has_byte_masks = (
        (compression == 3) & (bits == 32) & tf.reduce_all(_is_in(masks[:3], set(byte_masks)))
    )

    def decode_indexed(rows: tf.Tensor) -> tf.Tensor:
        shifts = tf.cast(tf.range(8 - bits, -1, -bits), tf.uint8)
        indices = tf.bitwise.right_shift(rows[..., None], shifts)
        indices = tf.cast(tf.reshape(indices, [height, -1])[:, :width], tf.int32)
        palette = file.read_bytes(14 + header + (4 * np.arange(256)[:, None] + [2, 1, 0]))
        return tf.gather(palette, indices % tf.cast(2**bits, tf.int32))

    def decode_direct(rows: tf.Tensor) -> tf.Tensor:
        order = tf.where(
            has_byte_masks, tf.argmax(masks[:, None] == byte_masks, axis=1), [2, 1, 0, 3]
        )
        channels = 3 + tf.cast(has_byte_masks & (header >= 56) & (masks[3] > 0), tf.int32)
        pixels = tf.reshape(rows[:, : width * bits // 8], [height, width, -1])
        return tf.gather(pixels, order[:channels], axis=2)

    def decode_rows() -> tf.Tensor:
        rows = tf.reshape(file.bytes[start : start + height * stride], [height, stride])
        rows = tf.cond(top_down, lambda: rows, lambda: tf.reverse(rows, [0]))
        return tf.cond(bits <= 8, lambda: decode_indexed(rows), lambda: decode_direct(rows))

    is_supported = (header >= 40) & (
        has_byte_masks | (compression == 0) & _is_in(bits, {1, 4, 8, 24, 32})
    )
    is_complete = _is_valid_size(height, width) & (start + height * stride <= file.size)
    return tf.cond(is_supported & is_complete, decode_rows, _create_empty_image), create_no_offset()


def _decode_webp(file: ByteReader) -> DecodedImage:
    def get_next_offset(offset: tf.Tensor) -> tf.Tensor:
        return offset + 8 + (file.read_integer(offset + 4, 4, little_endian=True) + 1) // 2 * 2

    chunks = file.list_blocks(12, get_next_offset)
    extended = file.read_integer([24, 27], 3, little_endian=True) + 1
    lossless = file.read_integer(21, 4, little_endian=True) // [1, 2**14] % 2**14 + 1
    lossy = file.read_integer([26, 28], 2, little_endian=True) % 2**14
    size = tf.where(
        file.has_tag(15, b"X"), extended, tf.where(file.has_tag(15, b"L"), lossless, lossy)
    )
    # Truncate an animation after its first frame, or the decoder would hold all in memory.
    frame = find_first(chunks, file.has_tag(chunks, b"ANMF"))
    end = tf.minimum(get_next_offset(frame), 8 + file.read_integer(4, 4, little_endian=True))
    length = tf.gather(
        [bytes([byte]) for byte in range(256)], (end - 8) // 256 ** np.arange(4) % 256
    )
    image = _try_decoding(
        lambda contents: tf.raw_ops.DecodeWebP(contents=contents)[0],
        tf.strings.join([b"RIFF", tf.strings.reduce_join(length), file.read_slice(8, end)]),
        (end <= file.size) & _is_valid_size(size[0], size[1]),
    )
    exif = find_first(chunks, file.has_tag(chunks, b"EXIF")) + 8
    return image, tf.where(file.has_tag(exif, b"Exif\0\0"), exif + 6, exif)


def _apply_orientation(image: tf.Tensor, file: ByteReader, exif: tf.Tensor) -> tf.Tensor:
    """Apply the orientation tag of the EXIF block's first directory, if there is one."""
    little_endian = file.has_tag(exif, b"II")

    def read_integer(offset: tf.Tensor, length: int) -> tf.Tensor:
        return tf.where(
            little_endian,
            file.read_integer(offset, length, little_endian=True),
            file.read_integer(offset, length),
        )

    directory = exif + read_integer(exif + 4, 4)
    entries = directory + 2 + 12 * tf.range(read_integer(directory, 2))
    entry = find_first(entries, read_integer(entries, 2) == 0x0112)
    is_long = read_integer(entry + 2, 2) == 4
    orientation = tf.where(is_long, read_integer(entry + 8, 4), read_integer(entry + 8, 2))
    valid = (little_endian | file.has_tag(exif, b"MM")) & (orientation < len(ORIENTATION_STEPS))
    steps = tf.gather(ORIENTATION_STEPS, orientation * tf.cast(valid, tf.int64))
    image = tf.transpose(image, tf.where(steps[0] == 1, [1, 0, 2], [0, 1, 2]))
    return tf.reverse(image, tf.where(steps[1:])[:, 0])


def _composite_over_white(image: tf.Tensor) -> tf.Tensor:
    color, alpha = tf.split(tf.cast(image, tf.int32), [3, 1], axis=2)
    return tf.cast(255 - ((255 - color) * alpha + 127) // 255, tf.uint8)


def _try_decoding(
    decode: Callable[[tf.Tensor], tf.Tensor], contents: tf.Tensor, is_allowed: tf.Tensor
) -> tf.Tensor:
    """Return `decode(contents)`, or an empty image. Only tf.data can catch a graph's error."""
    files = tf.data.Dataset.from_tensors(contents).take(tf.cast(is_allowed, tf.int64))
    images = files.map(decode).ignore_errors()
    return (
        images.concatenate(tf.data.Dataset.from_tensors(_create_empty_image()))
        .take(1)
        .get_single_element()
    )


def _is_valid_size(height: tf.Tensor, width: tf.Tensor) -> tf.Tensor:
    return (height > 0) & (width > 0) & (height <= MAX_PIXELS // tf.maximum(width, 1))


def _is_in(values: tf.Tensor, choices: set[int]) -> tf.Tensor:
    return tf.reduce_any(tf.expand_dims(values, -1) == sorted(choices), axis=-1)


def _create_empty_image() -> tf.Tensor:
    return tf.zeros([0, 0, 3], tf.uint8)
