"""The layers that models repeat take one launch for each product, normalisation and attention."""

import numpy as np
import pytest
from small_models import assert_same, make_model, noise, run_model

import ferrule


def count_launches(nodes, x, weights):
    model = make_model(nodes, {"x": x}, weights, opset=20)
    compiled = ferrule.Core().compile_model(model.SerializeToString(), "GPU", {"PERF_COUNT": True})
    request = compiled.create_infer_request()
    assert_same(request.infer(x)[0], run_model(model, {"x": x})[0])
    return len(request.profiling_info)


pytestmark = pytest.mark.usefixtures("pocl")


def test_a_residual_block():
    nodes = """
        a = Conv <pads = [1, 1, 1, 1]> (x, w, b)
        r = Relu(a)
        c = Conv <pads = [1, 1, 1, 1]> (r, w, b)
        s = Add(c, x)
        t = Relu(s)
        y = GlobalAveragePool(t)"""
    weights = {"w": noise(16, 16, 3, 3) / 12, "b": noise(16)}
    assert count_launches(nodes, noise(1, 16, 8, 8), weights) == 3


def test_an_encoder_layer():
    weights = {"split": [0, 0, 2, 16], "joined": [0, 0, 32], "scale": np.float32(0.25)}
    weights["gain"] = noise(32)

    def dense(output, source):
        seed = len(weights)
        weights[f"{output}_w"] = noise(seed, 32, 32)[0] / 6
        weights[f"{output}_b"] = noise(seed, 32)[0]
        return f"{output}_p = MatMul({source}, {output}_w)\n{output} = Add({output}_p, {output}_b)"

    def heads(name, order):
        return f"""{dense(name, "x")}
            {name}_r = Reshape({name}, split)
            {name}_h = Transpose <perm = {order}> ({name}_r)"""

    nodes = f"""
        {heads("q", [0, 2, 1, 3])}
        {heads("k", [0, 2, 3, 1])}
        {heads("v", [0, 2, 1, 3])}
        scores = MatMul(q_h, k_h)
        scaled = Mul(scores, scale)
        shares = Softmax(scaled)
        mixed = MatMul(shares, v_h)
        back = Transpose <perm = [0, 2, 1, 3]> (mixed)
        context = Reshape(back, joined)
        {dense("attended", "context")}
        first_sum = Add(attended, x)
        middle = LayerNormalization(first_sum, gain)
        {dense("wide", "middle")}
        active = Gelu(wide)
        {dense("narrow", "active")}
        second_sum = Add(narrow, middle)
        y = LayerNormalization(second_sum, gain)"""
    assert count_launches(nodes, noise(1, 8, 32), weights) == 9
