"""ONNX's own backend suite, through `ferrule.backend`. onnx_exceptions.txt lists what fails."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

import ferrule
import ferrule.backend
from onnx_suite import Suite

SUITE = Suite(ferrule.backend)
CASES = SUITE.cases("Node") | SUITE.cases("Simple")
NODE_CASES = {case.name: case for case in load_model_tests(kind="node")}

# How else the inputs can arrive: all but the first as weights; that, with a first of any shape; all
# as weights. Each takes another way through the passes and kernels.
FIRST_WEIGHT = {"weights": 1, "dynamic": 1, "constant": 0}


def read_exceptions():
    lines = Path(__file__).with_name("onnx_exceptions.txt").read_text("utf-8").splitlines()
    entry = re.compile(r"(\S+)\s+(refused|differs): (.+)")
    entries = [entry.fullmatch(line).groups() for line in lines if line and line[0] != "#"]
    return {name: (outcome, reason) for name, outcome, reason in entries}


EXCEPTIONS = read_exceptions()


def check(run, exception):
    if exception is None:
        return run()
    outcome, reason = exception
    if outcome == "refused":
        with pytest.raises(ferrule.Error, match=re.escape(reason)):
            run()
    else:
        # The types and shapes must still be right, which the suite reports in other words.
        with pytest.raises(AssertionError, match="Not equal to tolerance"):
            run()


def to_value(data):
    return numpy_helper.to_array(data) if isinstance(data, onnx.TensorProto) else data


def run_variant(case, variant):
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    given, expected = case.data_sets[0]
    inputs = {}
    for index, (port, data) in enumerate(zip(model.graph.input, given, strict=True)):
        if index >= FIRST_WEIGHT[variant] and port.type.HasField("tensor_type"):
            weight = numpy_helper.from_array(np.asarray(to_value(data)), port.name)
            model.graph.initializer.append(weight)
            continue
        inputs[port.name] = to_value(data)
        if variant == "dynamic":
            for dimension in port.type.tensor_type.shape.dim:
                dimension.Clear()
    outputs = ferrule.backend.run_model(model, inputs)
    Suite.assert_similar_outputs([to_value(x) for x in expected], outputs, case.rtol, case.atol)


def variants():
    for name, case in NODE_CASES.items():
        for variant in FIRST_WEIGHT:
            # With one input, "weights" is the case as it stands.
            if variant != "weights" or len(case.model.graph.input) > 1:
                yield f"{name}/{variant}"


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    check(CASES[name], EXCEPTIONS.get(name))


@pytest.mark.parametrize("name", list(variants()))
def test_variant(name):
    case, variant = name.split("/")
    exception = EXCEPTIONS.get(name, EXCEPTIONS.get(case))
    check(partial(run_variant, NODE_CASES[case], variant), exception)


def test_every_exception_names_a_case():
    assert set(EXCEPTIONS) <= {*CASES, *variants()}
