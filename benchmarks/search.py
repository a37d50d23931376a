"""Images a second in beam search, from cached features, with no caption ending early."""

from benchmarks import generated
from benchmarks.measure import measure_seconds
from tfcaption.inference.generation import DecodingConfig
from tfcaption.inference.predictor import Predictor
from tfcaption.recipes import Recipe
from tfcaption.text import END, RESERVED

BEAM, NUM_STEPS, VOCABULARY_SIZE = 3, 20, 2540


def measure_rate(recipe: Recipe, shape: tuple[int, int], num_images: int) -> float:
    with generated.generate_features(recipe, *shape, num_images) as (encoder, features):
        vocabulary = generated.generate_vocabulary(VOCABULARY_SIZE - RESERVED)
        bundle = generated.create_bundle(recipe, vocabulary, encoder)
        bias = bundle.decoder.output_bias.numpy()
        bias[END] = -1e4
        bundle.decoder.output_bias.assign(bias)
        predictor = Predictor([bundle])
        config = DecodingConfig.from_recipe(recipe, beam=BEAM, max_words=NUM_STEPS)

        def decode_all() -> None:
            if any(
                len(x.words) != NUM_STEPS for x in predictor.predict_features([features], config)
            ):
                raise RuntimeError(f"A caption ended before step {NUM_STEPS}: the time is invalid.")

        return num_images / measure_seconds(decode_all)
