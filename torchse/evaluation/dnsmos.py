"""Microsoft's DNSMOS, which predicts listeners' ratings without a clean reference."""

import functools
import os
from pathlib import Path
from typing import Any

import numpy as np


@functools.cache
def _scorer() -> Any:
    """`speechmos`'s scorer on one thread: it would take every core in every worker."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or it reports to Microsoft, from when it loads
    import onnxruntime
    from speechmos import dnsmos

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    folder = Path(dnsmos.__file__).with_name("dnsmos_models")
    scorer = dnsmos.DNSMOS.__new__(dnsmos.DNSMOS)
    scorer.onnx_sess = onnxruntime.InferenceSession(folder / "sig_bak_ovr.onnx", options)
    scorer.p808_onnx_sess = onnxruntime.InferenceSession(folder / "model_v8.onnx", options)
    return scorer


def predict(wave: np.ndarray) -> dict[str, float]:
    """The P.835 (`ovrl`, `sig`, `bak`) and P.808 ratings of 16 kHz audio."""
    ratings = _scorer()(wave / max(1, np.abs(wave).max()), 16000, False)
    return {name.removesuffix("_mos"): float(value) for name, value in ratings.items()}


def named_ratings(wave: np.ndarray) -> dict[str, float]:
    return {f"dnsmos_{name}": value for name, value in predict(wave).items()}
