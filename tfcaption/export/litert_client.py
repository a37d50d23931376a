"""Caption images with a LiteRT export of tfcaption, which includes this file as `caption.py`.

    pip install ai-edge-litert pillow
    python caption.py dog.jpg

`LiteRTCaptioner` needs only LiteRT and NumPy. Pillow decodes the image files.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

# The kernels of `tf.image.resize`, as functions of the distance from a sample's center.
RESIZE_KERNELS = {
    "bilinear": lambda x: np.maximum(1 - x, 0),
    "bicubic": lambda x: np.select(
        [x < 1, x < 2], [(1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2]
    ),
}


class LiteRTCaptioner:
    """Runs the export in `directory`. An instance must not be shared between threads."""

    def __init__(self, directory: str | Path, num_threads: int | None = None) -> None:
        directory = Path(directory)
        self.tokens = json.loads((directory / "vocabulary.json").read_bytes())
        self.inputs = json.loads((directory / "inputs.json").read_bytes())
        interpreter = Interpreter(str(directory / "model.tflite"), num_threads=num_threads)
        self.run_model = interpreter.get_signature_runner()

    def caption_image(self, image: np.ndarray) -> str:
        """Return the caption of an upright RGB image: uint8, shape `(height, width, 3)`."""
        return self.detokenize_ids(self.generate_outputs(image)["token_ids"])

    def generate_outputs(self, image: np.ndarray) -> dict[str, np.ndarray]:
        """Return the `token_ids`, `score` and `finished` of `image`, without the batch axis."""
        if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
            raise ValueError(
                "`image` must be a uint8 array of shape (height, width, 3). "
                f"Received: {image.dtype}, {image.shape}."
            )
        pixels = {name: resize_image(image, **spec)[None] for name, spec in self.inputs.items()}
        return {name: batch[0] for name, batch in self.run_model(**pixels).items()}

    def detokenize_ids(self, token_ids: np.ndarray) -> str:
        """Return the text of `token_ids`. The end token and the padding spell nothing."""
        caption, previous = "", None
        for token in (self.tokens[token_id] for token_id in token_ids):
            if previous and previous["right"] + token["left"] > 0:
                caption += " "
            is_initial = previous is None or previous["ends_sentence"]
            caption += token["initial_text" if is_initial else "text"]
            previous = token
        return caption.strip(" ")


def resize_image(image: np.ndarray, size: int, method: str) -> np.ndarray:
    """Resize to `(size, size, 3)`, antialiased and uncropped, as in training."""
    for _ in ("rows", "columns"):
        scale = len(image) / size
        distances = np.arange(len(image)) + 0.5 - (np.arange(size)[:, None] + 0.5) * scale
        weights = RESIZE_KERNELS[method](np.abs(distances) / max(scale, 1)).astype(np.float32)
        image = np.tensordot(weights / weights.sum(1, keepdims=True), image, 1).swapaxes(0, 1)
    return image.round().clip(0, 255).astype(np.uint8, order="C")


def read_image(path: Path) -> np.ndarray:
    """Decode an image file to upright RGB, with any transparency composited over white."""
    from PIL import Image, ImageOps

    with Image.open(path) as file:
        image = ImageOps.exif_transpose(file)
    if image.mode.startswith("I;16"):  # `convert` would clip 16-bit values.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    background = Image.new("RGBA", image.size, "white")
    return np.asarray(Image.alpha_composite(background, image.convert("RGBA")).convert("RGB"))


def main() -> None:
    parser = argparse.ArgumentParser(description="Print the caption of each image.")
    parser.add_argument("paths", metavar="IMAGE", nargs="+", type=Path)
    paths = parser.parse_args().paths
    captioner = LiteRTCaptioner(Path(__file__).parent)
    for path in paths:
        print(path, captioner.caption_image(read_image(path)), sep="\t")


if __name__ == "__main__":
    main()
