"""Measure the matches and misses of near-duplicate detection on directories of images.

python -m benchmarks.duplicates DIRECTORY ... [--sample N]
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

from PIL import Image

from tfcaption.data import compute_image_hashes, find_duplicates, find_images, select_subset
from tfcaption.data.splits.duplicates import group_duplicates

# Name: scale of the width, scale of the height, resampling filter, JPEG quality.
COPIES = {
    "JPEG quality 75": (1, 1, Image.Resampling.NEAREST, 75),
    "JPEG quality 30": (1, 1, Image.Resampling.NEAREST, 30),
    "half size, Lanczos, quality 75": (0.5, 0.5, Image.Resampling.LANCZOS, 75),
    "half size, nearest neighbor, quality 75": (0.5, 0.5, Image.Resampling.NEAREST, 75),
    "stretched 1.6 × 1.2, bicubic, quality 60": (1.6, 1.2, Image.Resampling.BICUBIC, 60),
    "0.3 of the size, bilinear, quality 75": (0.3, 0.3, Image.Resampling.BILINEAR, 75),
}


def write_copy(source: Path, destination: Path, name: str) -> Path:
    """Write the copy of `source` that `COPIES[name]` describes, and return its path."""
    width_scale, height_scale, resampling, quality = COPIES[name]
    with Image.open(source) as image:
        size = round(image.width * width_scale), round(image.height * height_scale)
        image.convert("RGB").resize(size, resampling).save(destination, quality=quality)
    return destination


def report_directory(directory: Path, sample_size: int) -> None:
    """Print the clusters among a directory's images, and the misses for each kind of copy."""
    paths = find_images([directory])
    hashes = compute_image_hashes(paths)
    clusters = defaultdict(list)
    for label, path in zip(group_duplicates(hashes), paths, strict=True):
        clusters[label].append(path.name)
    print(f"{directory}: {len(paths):,} images in {len(clusters):,} clusters")
    for names in clusters.values():
        if len(names) > 1:
            print("  matched:", *names)
    sample = [paths[index] for index in select_subset([path.name for path in paths], sample_size)]
    for name in COPIES:
        with tempfile.TemporaryDirectory() as output_directory:
            copies = [
                write_copy(path, Path(output_directory, f"{index}.jpg"), name)
                for index, path in enumerate(sample)
            ]
            miss_count = (~find_duplicates(compute_image_hashes(copies), hashes)).sum()
        print(f"  {name}: {miss_count} of {len(sample)} missed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="+", type=Path)
    parser.add_argument("--sample", type=int, default=300, help="images to copy from a directory")
    args = parser.parse_args()
    for directory in args.directories:
        report_directory(directory, args.sample)


if __name__ == "__main__":
    main()
