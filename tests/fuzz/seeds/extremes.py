"""A seed with its integers at extremes, or its floats retyped, which mutants reach by luck."""

import copy
import re

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto

# Sums overflow at the first three, products at the next two, and an int at the last two.
EXTREMES = [2**63 - 1, -(2**63), 2**62, 2**47, 2**32, 2**31 - 1, -(2**31)]


def with_each_extreme(numbers):
    for place in range(min(len(numbers), 8)):
        for extreme in EXTREMES:
            yield [*numbers[:place], extreme, *numbers[place + 1 :]]


def integer_attributes(node, opset):
    """Those that it has, and the single ones that its operator may have."""
    known = {}
    if onnx.defs.has(node.op_type, opset, node.domain):
        declared = onnx.defs.get_schema(node.op_type, opset, node.domain).attributes
        known = {name: 0 for name, each in declared.items() if each.type.name == "INT"}
    given = (
        each for each in node.attribute if each.type in {AttributeProto.INT, AttributeProto.INTS}
    )
    return known | {each.name: onnx.helper.get_attribute_value(each) for each in given}


def onnx_extremes(model):
    opsets = {each.domain: each.version for each in model.opset_import}
    for node in model.graph.node:
        usual = copy.deepcopy(node)
        for name, value in integer_attributes(usual, opsets[node.domain]).items():
            others = [each for each in usual.attribute if each.name != name]
            for extreme in with_each_extreme(value) if isinstance(value, list) else EXTREMES:
                node.ClearField("attribute")
                node.attribute.extend([*others, onnx.helper.make_attribute(name, extreme)])
                yield model.SerializeToString()
        node.CopyFrom(usual)
    for weight in model.graph.initializer:
        if weight.data_type == TensorProto.INT64:
            usual = weight.raw_data
            for numbers in with_each_extreme(np.frombuffer(usual, "i8")):
                weight.raw_data = np.array(numbers, "i8").tobytes()
                yield model.SerializeToString()
            weight.raw_data = usual


def with_other_types(text):
    """For a line of onnx_models.txt."""
    kinds = ("str", "b8", "u8", "i64", "f64") if "f32[" in text else ()
    return (text.replace("f32[", f"{kind}[").replace("F32[", f"{kind.upper()}[") for kind in kinds)


def ir_extremes(file):
    # A shape's numbers are read in one place, and there are thousands of them.
    for data in re.finditer(rb"<data (?![^>]*\bshape=)[^>]*>", file):
        for number in re.finditer(rb'(?<=[", ])-?\d+(?=[",])', data[0]):
            start, end = (data.start() + place for place in number.span())
            yield from (b"%s%d%s" % (file[:start], each, file[end:]) for each in EXTREMES)
