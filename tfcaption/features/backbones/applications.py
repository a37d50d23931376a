"""The models of `keras.applications`, each with its own `preprocess_input`."""

import inspect
import re
from types import ModuleType

import keras

# Maps each constructor's name to the module that holds it and its `preprocess_input`.
APPLICATIONS: dict[str, ModuleType] = {
    name: module
    for _, module in inspect.getmembers(keras.applications, inspect.ismodule)
    for name, _ in inspect.getmembers(module, inspect.isfunction)
    if name[0].isupper() and hasattr(module, "preprocess_input")
}
# Keras exports these two constructors only at the top level.
APPLICATIONS |= dict.fromkeys(
    ["MobileNetV3Large", "MobileNetV3Small"], keras.applications.mobilenet_v3
)


def identify_application(model: keras.Model) -> str | None:
    """Return the key in `APPLICATIONS` of a model that still needs its `preprocess_input`.

    That is a model with the application's own name, such as "inception_v3", whose first operation
    is a convolution or its padding.
    """
    operations = getattr(model, "operations", [])[1:2]
    if not any(isinstance(x, keras.layers.Conv2D | keras.layers.ZeroPadding2D) for x in operations):
        return None
    # MobileNet appends its width multiplier and input size: "mobilenetv2_1.00_224".
    model_name = re.sub(r"_\d\.\d+_\w+$|_", "", model.name).lower()
    return next((name for name in APPLICATIONS if name.lower() == model_name), None)
