"""Models quantised by ONNX Runtime's tools, as their users do it."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from onnxruntime.quantization import QuantFormat, QuantType, quantize_static
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

from benchmarks.models import model_path
from benchmarks.photos import photo_crops

INT8_ARITHMETIC = 4  # The MatMulNBits accuracy level at which ONNX Runtime is fastest.


class _CalibrationPhotos:
    def __init__(self) -> None:
        self.feeds = ({"images": photo[None]} for photo in photo_crops(16, 224, seed=1))

    def get_next(self) -> dict[str, NDArray[np.float32]] | None:
        return next(self.feeds, None)


def static_int8(source: str, path: Path) -> None:
    quantize_static(
        model_path(source),
        path,
        _CalibrationPhotos(),
        quant_format=QuantFormat.QDQ,
        activation_type=QuantType.QUInt8,
        weight_type=QuantType.QInt8,
        per_channel=True,
        # Full-range weights saturate the reference's 16-bit sums on CPUs without VNNI.
        reduce_range=True,
    )


def four_bit_weights(source: str, path: Path) -> None:
    quantiser = MatMulNBitsQuantizer(
        str(model_path(source)), block_size=32, is_symmetric=True, accuracy_level=INT8_ARITHMETIC
    )
    quantiser.process()
    quantiser.model.save_model_to_file(str(path))
