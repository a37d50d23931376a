import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal
from papers.cases import CAPTIONS, convert_to_tensors

from tfcaption.models.packing import pack_captions
from tfcaption.text import PAD, START

IS_REAL = CAPTIONS.transpose(2, 0, 1) != PAD
NUM_TOKENS, CAPACITY = IS_REAL.sum(), 20
PACKED = convert_to_tensors(pack_captions(CAPTIONS, (CAPACITY, 12)))


@pytest.mark.parametrize("xla", [False, True], ids=["eager", "xla"])
def test_pack_and_unpack_are_mutual_gradients(xla):
    def run_packing(block, tokens):
        with tf.GradientTape() as tape:
            tape.watch([block, tokens])
            outputs = [PACKED.pack(block), PACKED.unpack(tokens)]
        gradients = tape.gradient(outputs, [block, tokens], [tokens, block])
        return *outputs, *map(tf.convert_to_tensor, gradients)

    generator = np.random.default_rng(0)
    block, tokens = (
        np.float32(generator.normal(size=(*x, 5))) for x in (IS_REAL.shape, [CAPACITY])
    )
    run_packing = (
        tf.function(run_packing, jit_compile=True, autograph=False) if xla else run_packing
    )
    packed, unpacked, d_block, d_tokens = run_packing(tf.constant(block), tf.constant(tokens))
    expected_block, expected_tokens = np.zeros_like(block), np.zeros_like(tokens)
    expected_block[IS_REAL], expected_tokens[:NUM_TOKENS] = tokens[:NUM_TOKENS], block[IS_REAL]
    assert_array_equal([packed, d_tokens], [expected_tokens] * 2)
    assert_array_equal([unpacked, d_block], [expected_block] * 2)


def test_each_input_is_the_previous_target():
    for packed in PACKED, PACKED.replace_inputs(PACKED.targets):
        input_ids = packed.get_input_ids().numpy()
        assert input_ids[:, 0].T.tolist() == [
            [START, 4, 9, 5],
            [START, 10, PAD, PAD],
            [START, 7, 7, PAD],
        ]
