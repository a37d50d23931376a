"""The baseline for extraction: timm's ResNet-50, channels last, from JPEG files to float16 files.

Prints images a second at the better of two batch sizes. It runs in PyTorch's own environment. The
weights are random, which costs the same and needs no download.
"""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image

SIZE, BATCH_SIZES = 224, (8, 32)
MEAN, STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


def read_image(path: Path) -> np.ndarray:
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB").resize((SIZE, SIZE), Image.Resampling.BILINEAR))


def measure_rate(model: torch.nn.Module, paths: list[Path], batch_size: int) -> float:
    """The first batch warms up, and is not timed."""
    timestamps = []
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(4) as pool:
        images = pool.map(read_image, paths)
        for start in range(0, len(paths) - batch_size + 1, batch_size):
            pixels = torch.from_numpy(np.stack([next(images) for _ in range(batch_size)]))
            grids = model.forward_features(((pixels / 255 - MEAN) / STD).permute(0, 3, 1, 2))
            for index, grid in enumerate(grids.permute(0, 2, 3, 1).half().numpy(), start):
                np.save(Path(directory, f"{index}.npy"), grid)
            timestamps.append(time.perf_counter())
    return batch_size * (len(timestamps) - 1) / (timestamps[-1] - timestamps[0])


def main(paths: list[Path], bfloat16: bool) -> None:
    model = timm.create_model("resnet50").eval().to(memory_format=torch.channels_last)
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
        print(
            max(
                measure_rate(model, paths, batch_size)
                for batch_size in BATCH_SIZES
                if len(paths) >= 2 * batch_size
            )
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--bfloat16", action="store_true")
    main(**vars(parser.parse_args()))
