import argparse
import json

import numpy as np
from PIL import Image

from tfcaption.cli import add_data_options, get_data_options


def test_only_given_data_options_are_forwarded():
    parser = argparse.ArgumentParser()
    add_data_options(parser)
    args = parser.parse_args(["--limit", "3", "--caption-column", "描述", "--language", "pt-BR"])
    assert get_data_options(args) == {"limit": 3, "caption_column": "描述", "language": "pt-BR"}


def test_quick_skips_image_check(run_cli, tmp_path):
    for index in range(8):
        pixels = np.random.default_rng(index).integers(0, 256, (8, 8, 3), np.uint8)
        Image.fromarray(pixels).save(tmp_path / f"{index}.png")
    (tmp_path / "8.png").touch()
    rows = ["image,caption", *(f"{index}.png,A dog {index}" for index in range(9))]
    (tmp_path / "captions.csv").write_text("\n".join(rows))

    def count_images(flags):
        summary = json.loads(run_cli(f"data captions.csv --json {flags}")[1])
        return sum(split["images"] for split in summary["splits"].values())

    assert (count_images(""), count_images("--quick")) == (8, 9)
    assert "8.png" in run_cli("data captions.csv")[1]


def test_notes_name_flags_and_captions_stay_unchanged(run_cli, tmp_path):
    (tmp_path / "captions.csv").write_text("image,caption\na.jpg,[bold]A `limit` sign[/bold]")
    status, stdout, _ = run_cli("data captions.csv")
    assert status == 0
    assert "[bold]A `limit` sign[/bold]" in stdout
    assert "--images" in stdout
