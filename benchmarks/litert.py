"""Compare a run's float and quantized LiteRT exports with its SavedModel, on validation images.

python -m benchmarks.litert RUN|PRESET DATA [--count 100] [--python INTERPRETER]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

import tfcaption
from tfcaption.data import load_dataset
from tfcaption.evaluation.bootstrap import paired_difference
from tfcaption.evaluation.metrics import score
from tfcaption.export.litert import export_litert
from tfcaption.export.litert_client import read_image
from tfcaption.inference.generation import DecodingConfig

# It receives decoded images at their original sizes, so it needs only LiteRT and NumPy.
CLIENT_PROGRAM = """
import json, sys, time
import numpy as np
from caption import LiteRTCaptioner

captioner, images = LiteRTCaptioner(".", num_threads=1), list(np.load(sys.argv[1]).values())
start = time.process_time()
captions = [captioner.caption_image(image) for image in images]
print(json.dumps([captions, (time.process_time() - start) / len(images)]))
"""


def caption_with_saved_model(directory: Path, paths: Sequence[Path]) -> list[str]:
    serve = tf.saved_model.load(str(directory)).signatures["serving_default"]
    outputs = (serve(images=tf.constant([path.read_bytes()])) for path in paths)
    return [output["caption"][0].numpy().decode() for output in outputs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("data")
    parser.add_argument("--count", type=int, default=100, help="the first N validation images")
    parser.add_argument("--python", default=sys.executable, help="runs the LiteRT client")
    args = parser.parse_args()

    captioner = tfcaption.load(args.run)
    config = DecodingConfig.from_recipe(captioner.recipe)
    examples = load_dataset(args.data, language=captioner.language).splits["val"][: args.count]
    paths = [example.image for example in examples]
    references = dict(enumerate(example.captions for example in examples))
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        np.savez(directory / "images.npz", *map(read_image, paths))
        captions = {"SavedModel": caption_with_saved_model(captioner.export(directory), paths)}
        for name, quantize in ("float", False), ("quantized", True):
            path = export_litert(captioner.bundles, directory, config, (), quantize)
            command = [Path(args.python).absolute(), "-c", CLIENT_PROGRAM, "../images.npz"]
            captions[name], seconds = json.loads(subprocess.check_output(command, cwd=path))
            megabytes = (path / "model.tflite").stat().st_size / 1e6
            print(f"{name}: {megabytes:.1f} MB, {1000 * seconds:.0f} ms of CPU time per image")

    scores = {}
    for name, texts in captions.items():
        scores[name] = score(dict(enumerate(texts)), references, metrics=["CIDEr"])
        match_count = sum(x == y for x, y in zip(texts, captions["SavedModel"], strict=True))
        print(
            f"{name}: the SavedModel's caption for {match_count} of {len(texts)} images, "
            f"CIDEr-D {100 * scores[name].values['CIDEr']:.1f}"
        )
    print("quantized - float:", paired_difference([scores["quantized"]], [scores["float"]]))


if __name__ == "__main__":
    main()
