"""SigLIP's vision and text towers, each loaded alone from a transformers checkpoint."""

import itertools
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import safetensors
import tensorflow as tf
import tokenizers
from keras import layers

from tfcaption.features.backbones.backbone import Backbone
from tfcaption.features.backbones.hub import convert_loading_errors, download_files, read_config
from tfcaption.features.backbones.preprocessing import Preprocessing
from tfcaption.features.backbones.siglip_layers import (
    AttentionBlock,
    AttentionPooling,
    EncoderBlock,
    PositionEmbedding,
)
from tfcaption.runtime.compilation import supports_xla
from tfcaption.utils.hashing import hash_arrays, hash_values

WEIGHTS_FILE = "model.safetensors"
TEXT_BATCH_SIZE = 16
# A configuration omits the values that equal transformers' defaults.
DEFAULT_CONFIG = {"num_hidden_layers": 12, "num_attention_heads": 12, "layer_norm_eps": 1e-6}
RESIZE_METHODS = {2: "bilinear", 3: "bicubic"}  # By Pillow's `Resampling` value.


class TowerReader:
    """Creates the layers of one tower, and reads only that tower's tensors.

    Args:
        source: A key of `NAMED_BACKBONES`, an `hf://` handle or a directory.
        tower: "vision" or "text".
    """

    def __init__(self, source: str, tower: str) -> None:
        self.config: dict[str, Any] = DEFAULT_CONFIG | read_config(source)[f"{tower}_config"]
        if (activation := self.config.get("hidden_act")) not in (None, "gelu_pytorch_tanh"):
            raise ValueError(f"hidden_act must be gelu_pytorch_tanh. Received: {activation!r}")
        self._prefix = f"{tower}_model."
        self._file = safetensors.safe_open(
            download_files(source, WEIGHTS_FILE) / WEIGHTS_FILE, "np"
        )

    def get_slice(self, name: str) -> Any:
        """Return a view of a tensor that reads only the rows indexed."""
        return self._file.get_slice(self._prefix + name)

    def read_tensor(self, name: str) -> np.ndarray:
        return np.asarray(self._file.get_tensor(self._prefix + name), np.float32)

    def assign_affine(self, layer: keras.Layer, name: str) -> None:
        """Assign `name.weight` and `name.bias` to a dense or normalization layer."""
        _assign_affine(layer, self.read_tensor(f"{name}.weight"), self.read_tensor(f"{name}.bias"))

    def apply_encoder(self, tokens: keras.KerasTensor, norm_name: str) -> keras.KerasTensor:
        """Apply the position embedding, every block and the normalization called `norm_name`."""
        positions = PositionEmbedding(name="embedding_positions")
        tokens = positions(tokens)
        positions.set_weights([self.read_tensor("embeddings.position_embedding.weight")])
        for index in range(self.config["num_hidden_layers"]):
            name = f"encoder.layers.{index}"
            block = EncoderBlock(*self._get_block_arguments(name), name=f"block{index + 1}")
            tokens = block(tokens)
            for layer, letter in zip(_list_input_projections(block), "qkv", strict=True):
                self.assign_affine(layer, f"{name}.self_attn.{letter}_proj")
            self.assign_affine(block.attention.output_dense, f"{name}.self_attn.out_proj")
            self.assign_affine(block.attention_norm, f"{name}.layer_norm1")
            self._assign_mlp(block, name, "layer_norm2")
        norm = layers.LayerNormalization(epsilon=self.config["layer_norm_eps"], name="head_norm")
        tokens = norm(tokens)
        self.assign_affine(norm, norm_name)
        return tokens

    def apply_pooling(self, tokens: keras.KerasTensor) -> keras.KerasTensor:
        """Apply the vision tower's attention pooling."""
        head = AttentionPooling(*self._get_block_arguments("head"), name="head_pooling")
        pooled = head(tokens)
        head.probe.assign(self.read_tensor("head.probe"))
        kernels = np.split(self.read_tensor("head.attention.in_proj_weight"), 3)
        biases = np.split(self.read_tensor("head.attention.in_proj_bias"), 3)
        for layer, kernel, bias in zip(_list_input_projections(head), kernels, biases, strict=True):
            _assign_affine(layer, kernel, bias)
        self.assign_affine(head.attention.output_dense, "head.attention.out_proj")
        self._assign_mlp(head, "head", "layernorm")
        return pooled

    def _get_block_arguments(self, name: str) -> tuple[int, int, float]:
        [mlp_units] = self.get_slice(f"{name}.mlp.fc1.bias").get_shape()
        return self.config["num_attention_heads"], mlp_units, self.config["layer_norm_eps"]

    def _assign_mlp(self, block: AttentionBlock, name: str, norm_name: str) -> None:
        self.assign_affine(block.mlp_norm, f"{name}.{norm_name}")
        self.assign_affine(block.mlp_hidden, f"{name}.mlp.fc1")
        self.assign_affine(block.mlp_output, f"{name}.mlp.fc2")


def load_siglip_backbone(source: str) -> Backbone:
    """Load the vision tower. Its `pooled` vector is in the space of `TextEncoder.encode`."""
    with convert_loading_errors(source):
        processor_config = read_config(source, "preprocessor_config.json")
        preprocessing = Preprocessing.from_transformers_config(processor_config)
        resize_method = RESIZE_METHODS[processor_config["resample"]]
        reader = TowerReader(source, "vision")
        kernel = reader.read_tensor("embeddings.patch_embedding.weight").transpose(2, 3, 1, 0)
        patch_size, *_, channels = kernel.shape
        pixels = keras.Input((preprocessing.size, preprocessing.size, 3))
        projection = layers.Conv2D(channels, patch_size, patch_size, name="embedding_patches")
        tokens = layers.Reshape((-1, channels), name="embedding_tokens")(projection(pixels))
        projection.set_weights([kernel, reader.read_tensor("embeddings.patch_embedding.bias")])
        tokens = reader.apply_encoder(tokens, "post_layernorm")
        # The pooled vector takes the position of a class token.
        outputs = layers.Concatenate(1, name="head_outputs")([reader.apply_pooling(tokens), tokens])
    model = keras.Model(pixels, outputs)
    checksum = hash_values(hash_arrays([*model.weights, *preprocessing.to_arrays()]), resize_method)
    backbone = Backbone(source, model, checksum, preprocessing, resize_method)
    backbone.has_text_tower = True
    return backbone


class TextEncoder:
    """SigLIP 2's text tower. Create one with `load_text_encoder`.

    Attributes:
        model: A Keras model from token embeddings `(batch_size, max_tokens, channels)` to vectors.
            The embedding table, 786 MB in `siglip2-base`, stays on disk.
        max_tokens: The length to which every sentence is padded or truncated.
    """

    def __init__(self, source: str) -> None:
        reader = TowerReader(source, "text")
        self._embedding_table = reader.get_slice("embeddings.token_embedding.weight")
        shape = reader.get_slice("embeddings.position_embedding.weight").get_shape()
        self.max_tokens: int = shape[0]
        embeddings = keras.Input(shape)
        head = layers.Dense(reader.get_slice("head.bias").get_shape()[0], name="head_projection")
        vectors = head(reader.apply_encoder(embeddings, "final_layer_norm")[:, -1])
        reader.assign_affine(head, "head")
        self.model = keras.Model(embeddings, vectors)
        self._compute_vectors = tf.function(
            self.model, jit_compile=supports_xla(self.model), autograph=False
        )
        path = download_files(source, "tokenizer.json") / "tokenizer.json"
        self._tokenizer = tokenizers.Tokenizer.from_file(path).compile()
        pad_token = read_config(source, "tokenizer_config.json")["pad_token"]
        self._padding = tokenizers.Padding(
            pad_id=self._tokenizer.get_vocab()[pad_token], length=self.max_tokens
        )

    def tokenize(self, sentences: Sequence[str]) -> np.ndarray:
        """Return the token ids of the lower-cased sentences, shape `(count, max_tokens)`.

        The tower was trained with this padding and no mask, and its last position is the output.
        """
        encodings = self._tokenizer.encode_batch(
            [sentence.lower() for sentence in sentences],
            encode_special_tokens=True,  # "<eos>" in a sentence is plain text.
            padding=self._padding,
            truncation=tokenizers.Truncation(max_length=self.max_tokens),
        )
        return np.array([encoding.ids for encoding in encodings], np.int64)

    def encode(self, sentences: Sequence[str]) -> np.ndarray:
        """Return float32 `(len(sentences), channels)`, not scaled to unit length."""
        if isinstance(sentences, str):
            raise TypeError(f"sentences must be a sequence of str. Received: {sentences!r}")
        vectors = [np.empty((0, self.model.output.shape[-1]), np.float32)]
        for batch in itertools.batched(sentences, TEXT_BATCH_SIZE, strict=False):
            # Repeating rows keeps one compiled shape.
            token_ids = np.resize(self.tokenize(batch), (TEXT_BATCH_SIZE, self.max_tokens))
            vectors.append(self._compute_vectors(self._embed_tokens(token_ids))[: len(batch)])
        return np.concatenate(vectors)

    def _embed_tokens(self, token_ids: np.ndarray) -> np.ndarray:
        unique_ids, indices = np.unique(token_ids, return_inverse=True)
        rows = [self._embedding_table[token_id] for token_id in unique_ids.tolist()]
        return np.array(rows, np.float32)[indices]


def load_text_encoder(source: str = "siglip2-base") -> TextEncoder:
    """Load the text tower that pairs with `load_backbone(source)`.

    >>> load_text_encoder().encode(["A dog runs on the beach."]).shape
    (1, 768)
    """
    with convert_loading_errors(source):
        return TextEncoder(source)


def _list_input_projections(block: AttentionBlock) -> list[keras.Layer]:
    return [block.attention.query_dense, block.attention.key_dense, block.attention.value_dense]


def _assign_affine(layer: keras.Layer, weight: np.ndarray, bias: np.ndarray) -> None:
    """Assign PyTorch's `weight` `(outputs, inputs)`, or a scale `(channels,)`, and `bias`."""
    for variable, value in zip(layer.weights, (weight.T, bias), strict=True):
        variable.assign(value.reshape(variable.shape))
