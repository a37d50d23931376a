"""Import TensorFlow without its start-up messages."""

import logging
import os
import sys


def import_tensorflow(verbose: bool = False) -> None:
    """Select Keras's TensorFlow backend and, unless `verbose`, import TensorFlow silently.

    Some start-up messages ignore the log level, so file descriptor 2 is redirected meanwhile.
    """
    os.environ["KERAS_BACKEND"] = "tensorflow"
    if verbose or "tensorflow" in sys.modules:
        return
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    stderr_descriptor, null_descriptor = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    os.dup2(null_descriptor, 2)
    try:
        import tensorflow as tf

        tf.config.list_physical_devices()
    finally:
        os.dup2(stderr_descriptor, 2)
        os.close(stderr_descriptor)
        os.close(null_descriptor)
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).setLevel(logging.ERROR)
