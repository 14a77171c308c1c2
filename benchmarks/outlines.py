"""Writes some of the suite's models without their weights, small enough to carry to any machine.

    python -m benchmarks.outlines FOLDER

Each gets a folder with `model.onnx`, an .npz of inputs for each case, and `weights.json`, from
which offline.py makes seeded weights.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.external_data_helper import set_external_data

from benchmarks.models import model_path
from benchmarks.suite import ROWS

CASES = {
    "resnet50": ["batch1", "batch8"],
    "mobilenetv2": ["batch1"],
    "unet": ["batch1"],
    "vit_base": ["batch1"],
    "minilm": ["1x128"],
    "bert_base": ["1x128"],
}
# Smaller tensors, and vectors, may be anchors, masks or variances, for which noise will not do.
LEAST_ELEMENTS = 1024


def write_outline(name: str, folder: Path) -> None:
    model = onnx.load(model_path(name))
    weights = []
    offset = 0
    for tensor in model.graph.initializer:
        array = numpy_helper.to_array(tensor)
        is_matrix = array.dtype == np.float32 and array.squeeze().ndim > 1
        if not is_matrix or array.size < LEAST_ELEMENTS:
            continue
        weights.append({"count": array.size, "deviation": float(array.std())})
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
        set_external_data(tensor, "weights.bin", offset, array.nbytes)
        tensor.ClearField("raw_data")
        offset += array.nbytes
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    (folder / "weights.json").write_text(json.dumps(weights))


def main(destination: Path) -> None:
    for row in ROWS:
        if row.case in CASES.get(row.model, []):
            folder = destination / row.model
            if not folder.exists():
                folder.mkdir(parents=True)
                write_outline(row.model, folder)
            np.savez(folder / f"{row.case}.npz", allow_pickle=False, **row.make_inputs())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
