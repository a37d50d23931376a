import json

import numpy as np
import pytest
import tensorflow as tf
import tokenizers
from PIL import Image
from safetensors.numpy import save_file
from scipy.special import softmax

from tfcaption.features.backbones import load_backbone
from tfcaption.features.backbones.siglip import load_text_encoder

WIDTH, HEADS, DEPTH, PATCH, LENGTH = 8, 2, 2, 3, 4
VOCABULARY = ["<eos>", "<pad>", "<unk>", "a", "dog", "runs"]
PIXELS = np.random.default_rng(0).integers(0, 256, (2, 2 * PATCH, 2 * PATCH, 3), np.uint8)


def create_tensors():
    """Return random tensors under the names of a transformers checkpoint."""
    mlp = {"mlp.fc1": (12, WIDTH), "mlp.fc2": (WIDTH, 12)}
    block = mlp | {"layer_norm1": (WIDTH,), "layer_norm2": (WIDTH,)}
    block |= {f"self_attn.{name}_proj": (WIDTH, WIDTH) for name in ("q", "k", "v", "out")}
    head = mlp | {"layernorm": (WIDTH,), "attention.out_proj": (WIDTH, WIDTH)}
    affine = {f"vision_model.head.{name}": shape for name, shape in head.items()} | {
        "vision_model.embeddings.patch_embedding": (WIDTH, 3, PATCH, PATCH),
        "vision_model.post_layernorm": (WIDTH,),
        "text_model.final_layer_norm": (WIDTH,),
        "text_model.head": (WIDTH, WIDTH),
    }
    shapes = {
        "vision_model.head.probe": (1, 1, WIDTH),
        "vision_model.head.attention.in_proj_weight": (3 * WIDTH, WIDTH),
        "vision_model.head.attention.in_proj_bias": (3 * WIDTH,),
        "text_model.embeddings.token_embedding.weight": (len(VOCABULARY), WIDTH),
    }
    for tower in ("vision_model", "text_model"):
        shapes[f"{tower}.embeddings.position_embedding.weight"] = (LENGTH, WIDTH)
        for index in range(DEPTH):
            affine |= {f"{tower}.encoder.layers.{index}.{k}": shape for k, shape in block.items()}
    for name, shape in affine.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    rng = np.random.default_rng(1)
    return {name: np.float32(rng.normal(0, 0.5, shape)) for name, shape in shapes.items()}


TENSORS = create_tensors()


def save_tower(directory, tower):
    """Write a checkpoint that lacks the other tower, so that reading that would fail."""
    tensors = {name: x for name, x in TENSORS.items() if name.startswith(tower)}
    save_file(tensors, directory / "model.safetensors")
    config = {"num_hidden_layers": DEPTH, "num_attention_heads": HEADS}
    processor = {"size": {"height": 2 * PATCH}, "image_mean": 0.5, "image_std": 0.5, "resample": 3}
    for name, content in {
        "config": {"model_type": "siglip", f"{tower}_config": config},
        "preprocessor_config": processor,
        "tokenizer_config": {"pad_token": "<pad>"},
    }.items():
        (directory / f"{name}.json").write_text(json.dumps(content))
    return str(directory)


def apply_linear(x, name):
    return x @ TENSORS[f"{name}.weight"].reshape(-1, x.shape[-1]).T + TENSORS[f"{name}.bias"]


def apply_norm(x, name):
    x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
    return x * TENSORS[f"{name}.weight"] + TENSORS[f"{name}.bias"]


def apply_mlp(x, name, norm_name):
    hidden = apply_linear(apply_norm(x, f"{name}.{norm_name}"), f"{name}.mlp.fc1")
    hidden = hidden / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (hidden + 0.044715 * hidden**3)))
    return x + apply_linear(hidden, f"{name}.mlp.fc2")


def apply_attention(queries, keys, values):
    heads = zip(*(np.split(x, HEADS, -1) for x in (queries, keys, values)), strict=True)
    return np.concatenate([softmax(q @ k.mT / q.shape[-1] ** 0.5, -1) @ v for q, k, v in heads], -1)


def apply_encoder(x, tower):
    x = x + TENSORS[f"{tower}.embeddings.position_embedding.weight"]
    for name in (f"{tower}.encoder.layers.{index}" for index in range(DEPTH)):
        normalized = apply_norm(x, f"{name}.layer_norm1")
        projections = (apply_linear(normalized, f"{name}.self_attn.{k}_proj") for k in "qkv")
        x = x + apply_linear(apply_attention(*projections), f"{name}.self_attn.out_proj")
        x = apply_mlp(x, name, "layer_norm2")
    return x


@pytest.fixture(scope="module")
def vision_tower(tmp_path_factory):
    return load_backbone(save_tower(tmp_path_factory.mktemp("siglip"), "vision"))


def test_vision_tower_matches_numpy(vision_tower):
    patches = (PIXELS / 127.5 - 1).reshape(2, 2, PATCH, 2, PATCH, 3).transpose(0, 1, 3, 5, 2, 4)
    x = apply_linear(patches.reshape(2, LENGTH, -1), "vision_model.embeddings.patch_embedding")
    tokens = apply_norm(apply_encoder(x, "vision_model"), "vision_model.post_layernorm")
    head = "vision_model.head"
    kernels = np.split(TENSORS[f"{head}.attention.in_proj_weight"], 3)
    biases = np.split(TENSORS[f"{head}.attention.in_proj_bias"], 3)
    inputs = TENSORS[f"{head}.probe"], tokens, tokens
    x = apply_attention(*(x @ w.T + b for x, w, b in zip(inputs, kernels, biases, strict=True)))
    pooled = apply_mlp(apply_linear(x, f"{head}.attention.out_proj"), head, "layernorm")
    features = vision_tower(PIXELS)
    np.testing.assert_allclose(features["grid"], tokens.reshape(2, 2, 2, WIDTH), atol=1e-4)
    np.testing.assert_allclose(features["pooled"], pooled[:, 0], atol=1e-4)


def test_last_block_and_head_are_fine_tuned(vision_tower):
    lower, upper = vision_tower.split("last")
    assert [x.name for x in upper.layers if x.weights] == ["block2", "head_norm", "head_pooling"]
    features = vision_tower.format_outputs(upper(lower(vision_tower.normalize(PIXELS))))
    np.testing.assert_allclose(features["pooled"], vision_tower(PIXELS)["pooled"], atol=1e-5)


def test_vision_tower_exports_with_dynamic_batch_size(vision_tower, tmp_path):
    module = tf.Module()
    module.model = vision_tower.model
    signature = [tf.TensorSpec((None, *PIXELS.shape[1:]), tf.uint8)]
    module.extract = tf.function(vision_tower, input_signature=signature, autograph=False)
    tf.saved_model.save(module, tmp_path)
    served = tf.saved_model.load(tmp_path)
    expected = vision_tower(PIXELS)["pooled"]
    np.testing.assert_allclose(served.extract(PIXELS)["pooled"], expected, atol=1e-5)


def test_resize_method_comes_from_processor_config(vision_tower):
    image = np.random.default_rng(2).integers(60, 200, (9, 11, 3), np.uint8)
    expected = np.int32(Image.fromarray(image).resize((6, 6), Image.Resampling.BICUBIC))
    assert np.abs(vision_tower.resize(image).numpy() - expected).max() <= 1


def test_text_tower_matches_numpy(tmp_path):
    vocabulary = {token: index for index, token in enumerate(VOCABULARY)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        [{"seq": "A"}, {"ids": [0]}]
    )
    tokenizer.save(tmp_path / "tokenizer.json")
    encoder = load_text_encoder(save_tower(tmp_path, "text"))
    token_ids = np.array([[3, 4, 0, 1], [4, 5, 2, 0], [0, 1, 1, 1]] * 6)
    x = apply_encoder(
        TENSORS["text_model.embeddings.token_embedding.weight"][token_ids], "text_model"
    )
    expected = apply_linear(apply_norm(x, "text_model.final_layer_norm")[:, -1], "text_model.head")
    actual = encoder.encode(["A Dog", "dog runs far and wide", ""] * 6)
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert encoder.encode([]).shape == (0, WIDTH)
