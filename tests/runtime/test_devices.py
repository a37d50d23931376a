from types import SimpleNamespace
from unittest import mock

import pytest

from tfcaption.runtime import devices, precision

GPUS = [SimpleNamespace(name=f"/physical_device:GPU:{index}") for index in range(2)]


def mock_gpus(monkeypatch, module, gpus, **details):
    config = mock.Mock()
    config.list_physical_devices.return_value = config.get_visible_devices.return_value = gpus
    config.experimental.get_device_details.return_value = details
    monkeypatch.setattr(module, "tf", SimpleNamespace(config=config))
    return config


@pytest.mark.parametrize(
    ("num_gpus", "num_replicas", "expected"),
    [(0, 1, "CPU"), (0, 2, "CPU, 2 replicas"), (1, 1, "GPU (L4)"), (2, 2, "GPU (L4), 2 replicas")],
)
def test_device_description(num_gpus, num_replicas, expected, monkeypatch):
    mock_gpus(monkeypatch, devices, GPUS[:num_gpus], device_name="L4")
    assert devices.describe_devices(SimpleNamespace(num_replicas_in_sync=num_replicas)) == expected


@pytest.mark.parametrize("has_driver", [False, True])
@pytest.mark.parametrize("num_gpus", [0, 1])
def test_warning_only_for_driver_without_gpu(has_driver, num_gpus, monkeypatch, capsys):
    mock_gpus(monkeypatch, devices, GPUS[:num_gpus])
    monkeypatch.setattr(devices, "Path", lambda _: SimpleNamespace(is_dir=lambda: False))
    monkeypatch.setattr(devices, "which", lambda _: has_driver)
    devices.warn_about_unused_gpu()
    assert ("[gpu]" in capsys.readouterr().err) == (has_driver and not num_gpus)


def test_memory_growth_skips_initialized_gpu(monkeypatch):
    set_growth = mock_gpus(monkeypatch, devices, GPUS).experimental.set_memory_growth
    set_growth.side_effect = [RuntimeError("initialized"), None]
    devices.enable_memory_growth()
    assert set_growth.call_args_list == [mock.call(gpu, True) for gpu in GPUS]


@pytest.mark.parametrize(("capability", "expected"), [((7, 5), "float32"), ((8, 0), "bfloat16")])
def test_auto_precision_follows_compute_capability(capability, expected, monkeypatch):
    mock_gpus(monkeypatch, precision, GPUS, compute_capability=capability)
    assert precision.resolve_precision("auto") == expected
    assert precision.resolve_precision("float32") == "float32"
