import json

import numpy as np

from tfcaption.runs.directory import RunDirectory
from tfcaption.runs.migrations.format_1 import migrate_arrays
from tfcaption.runs.presets import PRESETS_DIRECTORY
from tfcaption.utils.hashing import hash_arrays

PRESET = PRESETS_DIRECTORY / "flickr8k-zh"


def test_config_gets_values_that_format_1_implied():
    assert json.loads((PRESET / "run.json").read_bytes())["format"] == 1
    metadata = RunDirectory(PRESET).read_metadata()
    assert (metadata.recipe.rerank, metadata.recipe.self_critical_share) == (0, 1)
    assert metadata.recipe.tokenizer == metadata.tokenizer.scheme == "normalized"


def test_migration_keeps_array_order_that_init_checksum_depends_on():
    with np.load(PRESET / "weights.npz") as stored:
        assert hash_arrays(RunDirectory(PRESET).read_weights().values()) == hash_arrays(
            stored.values()
        )


def test_custom_decoder_keeps_its_own_attribute_names():
    names = ["table", "image/kernel", "word/kernel", "lstm/word/kernel", "lstm/recurrent/kernel"]
    arrays = {f"decoder/{name}": np.zeros(1) for name in names}
    assert [name.removeprefix("decoder/") for name in migrate_arrays(arrays, True)] == [
        "token_embedding/embeddings",
        "image/kernel",
        "word/kernel",
        "lstm/input_projection/kernel",
        "lstm/recurrent/kernel",
    ]


def test_optimizer_slots_skip_weights_that_stage_does_not_train():
    weights = {"decoder/baseline": np.zeros(()), "decoder/word_bias": np.zeros(3)}
    weights |= {"tuned/0": np.zeros(3), "began/decoder/word_bias": np.zeros(3)}
    optimizer = [np.array(7), np.array(0.0), np.full(3, 0.1), np.full(3, 0.2)]
    arrays = weights | {f"optimizer/{index}": array for index, array in enumerate(optimizer)}
    expected = {
        "decoder/baseline": 0,
        "decoder/output_bias": np.zeros(3),
        "backbone/0": np.zeros(3),
        "stage_start/decoder/output_bias": np.zeros(3),
        "optimizer/iterations": 7,
        "optimizer/decoder/output_bias/momentum": np.full(3, 0.1),
        "optimizer/decoder/output_bias/velocity": np.full(3, 0.2),
    }
    np.testing.assert_equal(migrate_arrays(arrays, False), expected)
