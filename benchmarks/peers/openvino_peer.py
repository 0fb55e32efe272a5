"""Published backbones in OpenVINO: as it converts them, and quantized to int8 by its NNCF."""

import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.processes import CORES

# Otherwise converting a model would send telemetry to Intel.
sys.modules["openvino_telemetry"] = None
os.environ["NNCF_CI"] = "1"

import openvino  # noqa: E402

BATCHES = 1, 4
SETTINGS = {"PERFORMANCE_HINT": "LATENCY"}, {"NUM_STREAMS": len(CORES)}
"""The two ways to use the cores: all on one request, or a stream of requests on each."""


def saved_models(name: str, pictures: np.ndarray, folder: Path) -> dict[str, Path]:
    """Return the files of both models. They are made once, which takes far longer than a timing."""
    stem = name.replace("/", "--")
    plain = folder / f"{stem}.xml"
    quantized = folder / f"{stem}-int8.xml"
    if not quantized.exists():
        import nncf
        import torch

        from benchmarks.peers.backbones import Features, downloaded

        model = Features(downloaded(name))
        converted = openvino.convert_model(model, example_input=torch.as_tensor(pictures[:1]))
        converted.reshape([1, *pictures.shape[1:]])
        folder.mkdir(parents=True, exist_ok=True)
        openvino.save_model(converted, plain, compress_to_fp16=False)
        attends = any(isinstance(part, torch.nn.LayerNorm) for part in model.modules())
        in_int8 = nncf.quantize(
            converted,
            nncf.Dataset(list(pictures[:, None])),
            subset_size=len(pictures),
            model_type=nncf.ModelType.TRANSFORMER if attends else None,
        )
        openvino.save_model(in_int8, quantized, compress_to_fp16=False)
    return {"OpenVINO": plain, "OpenVINO, int8": quantized}


def at_each_setting(path: Path) -> list[Callable[[np.ndarray], np.ndarray]]:
    """Return a function from pixels to features, for each setting that is worth trying."""
    core = openvino.Core()
    model = core.read_model(path)
    _, *picture = model.input().shape
    runs = []
    for batch in BATCHES:
        model.reshape([batch, *picture])
        for settings in SETTINGS:
            queue = openvino.AsyncInferQueue(core.compile_model(model, "CPU", settings))
            runs.append(partial(_features, batch, queue))
    return runs


def _features(batch: int, queue: Any, pixels: np.ndarray) -> np.ndarray:
    found = {}
    queue.set_callback(lambda done, at: found.update({at: done.get_output_tensor().data.copy()}))
    for at in range(0, len(pixels), batch):
        queue.start_async(pixels[at : at + batch], at, share_inputs=True)
    queue.wait_all()
    return np.concatenate([found[at] for at in sorted(found)])
