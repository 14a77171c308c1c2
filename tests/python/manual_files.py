"""Small stand-ins for the files that the manual's examples name."""

import shutil

import numpy as np
import onnx
import openvino as ov
from ir_models import ops, parameter, save
from manual import ROOT
from PIL import Image
from small_models import make_model, noise


def copy_sample(folder):
    shutil.copy(ROOT / "examples/digits/digits.onnx", folder / "model.onnx")
    shutil.copy(ROOT / "examples/digits/pixels.npy", folder / "input.npy")


def stateful_decoder():
    """It keeps, and returns, all the tokens that it has been given."""
    tokens, beams = parameter([1, -1], "input_ids", np.int64), parameter([1], "beam_idx", np.int32)
    nothing = ops.constant(np.zeros((1, 0), np.int64))
    past = ops.read_value(nothing, "past", ov.Type.i64, ov.PartialShape([1, -1]))
    present = ops.concat([ops.gather(past, beams, 0), tokens], 1)
    return ov.Model([ops.result(present)], [ops.assign(present, "past")], [tokens, beams])


def write_stand_ins(folder):
    shutil.copytree(ROOT / "examples", folder / "examples")
    copy_sample(folder)
    save(folder, ov.Core().read_model(folder / "model.onnx"))
    ov.save_model(stateful_decoder(), folder / "decoder.xml")
    classifier = make_model(
        "features = Conv(image, filters)\n y = GlobalAveragePool(features)",
        {"image": noise(1, 3, 224, 224)},
        {"filters": noise(8, 3, 3, 3)},
    )
    onnx.save(classifier, folder / "resnet50.onnx")
    Image.new("RGB", (64, 48), "orange").save(folder / "cat.jpg")
