"""An index out of range on the GPU is an ordinary error, after which the request still works."""

import numpy as np
import pytest
from small_models import assert_same, make_model, noise, run

import ferrule

X = noise(5, 4)


@pytest.fixture
def request_for(monkeypatch):
    monkeypatch.setenv("FERRULE_OPENCL_DEVICES", "all")

    def create(node, inputs):
        model = make_model(node, inputs).SerializeToString()
        return ferrule.Core().compile_model(model, "GPU").create_infer_request()

    return create


@pytest.mark.parametrize(
    ("node", "others"),
    [("y = Gather(x, i)", {}), ("y = ScatterND(x, i, u)", {"u": noise(2, 4)})],
)
def test_a_bad_index_is_named(request_for, node, others):
    inputs = {"x": X, "i": np.array([[-5], [4]]), **others}
    request = request_for(node, inputs)
    for index in (5, -6, 1 << 32):
        with pytest.raises(ferrule.Error, match=f"index {index} is out of range .* length 5"):
            request.infer({**inputs, "i": np.array([[0], [index]])})
    assert_same(request.infer(inputs)[0], run(node, inputs))


def test_empty_data_is_not_read(request_for):
    inputs = {"x": X[:0], "i": np.array([0])}
    with pytest.raises(ferrule.Error, match="out of range"):
        request_for("y = Gather(x, i)", inputs).infer(inputs)
