"""GPU memory, and a description of the devices in use."""

import logging
from contextlib import suppress
from pathlib import Path
from shutil import which

import tensorflow as tf

logger = logging.getLogger(__name__)


def enable_memory_growth() -> None:
    """Allocate GPU memory on demand, unless the caller has configured or initialized the GPUs."""
    for gpu in tf.config.list_physical_devices("GPU"):
        with suppress(RuntimeError, ValueError):
            tf.config.experimental.set_memory_growth(gpu, True)


def describe_devices(strategy: tf.distribute.Strategy) -> str:
    """Return the devices that `strategy` trains on, such as "CPU" or "GPU (NVIDIA L4)"."""
    gpus = tf.config.get_visible_devices("GPU")
    names = {tf.config.experimental.get_device_details(x).get("device_name", x.name) for x in gpus}
    description = f"GPU ({', '.join(sorted(names))})" if gpus else "CPU"
    num_replicas = strategy.num_replicas_in_sync
    return f"{description}, {num_replicas} replicas" if num_replicas > 1 else description


def warn_about_unused_gpu() -> None:
    has_nvidia_driver = Path("/proc/driver/nvidia/gpus").is_dir() or which("nvidia-smi")
    if has_nvidia_driver and not tf.config.list_physical_devices("GPU"):
        logger.warning(
            "This machine has an NVIDIA driver, but TensorFlow finds no GPU, so training uses the "
            "CPU. On Linux or WSL 2, install tfcaption with the extra [gpu], and check "
            "CUDA_VISIBLE_DEVICES."
        )
