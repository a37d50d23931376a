"""Models small enough to train in seconds. Their backbone is random, and is only for tests."""

SIZE = 32
SETTINGS = {
    "units": 32,
    "embedding": 24,
    "learning_rate": 1e-2,
    "dropout": 0.1,
    "output_dropout": 0.1,
    "precision": "float32",
    "batch_images": 8,
    "epochs": 2,
    "self_critical_epochs": 0,
}
PAPER_SETTINGS = {
    "feature_units": 32,
    "attention_units": 16,
    "keyword_units": 32,
    "proposals": 6,
    "borrowed_rate": 0.05,
}


def save_backbone(directory, seed=0):
    """Save a VGG with a 4 × 4 × 24 feature map as a keras-hub preset, and return its path."""
    import keras
    import keras_hub

    keras.utils.set_random_seed(seed)
    converter = keras_hub.layers.VGGImageConverter(
        image_size=(SIZE, SIZE), scale=2 / 255, offset=-1
    )
    keras_hub.models.VGGImageClassifier(
        keras_hub.models.VGGBackbone([1, 1, 1, 1], [8, 16, 16, 24], (SIZE, SIZE, 3)),
        num_classes=2,
        preprocessor=keras_hub.models.VGGImageClassifierPreprocessor(converter),
        pooling="flatten",
        pooling_hidden_dim=32,
    ).save_to_preset(directory)
    return str(directory)


def recipe(paper, backbone, **settings):
    """Return the recipe of `paper` with tiny layer sizes, and then `settings`."""
    import tfcaption

    base = tfcaption.recipe(paper)
    sizes = {name: value for name, value in PAPER_SETTINGS.items() if hasattr(base, name)}
    return base.change(backbone=backbone, **SETTINGS | sizes | settings)


def save_detector(directory, backbone):
    """Save an untrained detector, whose boxes are arbitrary, and return its path."""
    from tfcaption.detection import faster_rcnn
    from tfcaption.features.backbones import load_backbone

    detector = faster_rcnn.FasterRCNN(["thing"], 24, 32, load_backbone(backbone).checksum)
    faster_rcnn.save_detector(detector, directory)
    return str(directory)


def set_training_xla(patch, is_enabled):
    """Turn XLA on or off for training steps and self-critical sampling, through a `MonkeyPatch`."""
    for module in ("train_step", "self_critical"):
        patch.setattr(f"tfcaption.training.{module}.supports_xla", lambda *layers: is_enabled)
