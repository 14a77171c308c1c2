"""What one worker of `ferrule.ray.data` makes of a table. These need no cluster."""

import datetime
import threading

import numpy as np
import onnx
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from ray.data.block import BlockAccessor

import ferrule
from ferrule.ray import SharedModel
from ferrule.ray.data import Infer


class LocalModel(SharedModel):
    def _store(self, export):
        return export

    def compile(self):
        return ferrule.Core().import_model(self._export, "CPU", self._config)


def infer(model, columns, config=None, prepare=None, finish=None, call_size=4):
    return Infer(LocalModel(model, config), prepare, finish, call_size)(pa.table(columns))


def rows_of(table, name):
    return [
        np.asarray(row, object).tolist() for row in BlockAccessor.for_block(table).to_numpy(name)
    ]


def note_shapes(shapes):
    return lambda inputs, outputs: shapes.append(inputs["x"].shape) or outputs


def test_other_columns_keep_their_types_and_nulls(negate_model):
    others = pa.table(
        {
            "count": pa.array([2**62 + 1, None], pa.int64()),
            "tags": [["a"], []],
            "day": [datetime.date(2020, 1, 2), None],
        }
    )
    table = infer(negate_model, others.append_column("x", [[[1, 2], [3, 4]]]))
    assert table.column_names == ["count", "tags", "day", "x", "y"]
    assert table.select(others.column_names) == others
    assert rows_of(table, "y") == [[-1, -2], [-3, -4]]


def test_rows_of_one_shape_share_calls_and_return_to_their_places(negate_model):
    rows = [[n] * length for n, length in enumerate([3, 1, 3, 0, 3, 1, 3, 3])]
    shapes = []
    table = infer(negate_model, {"x": rows}, finish=note_shapes(shapes))
    assert shapes == [(4, 3), (1, 3), (2, 1), (1, 0)]
    assert rows_of(table, "y") == [[-n for n in row] for row in rows]


@pytest.mark.parametrize(
    ("batch", "sizes"), [(1, [1] * 7), (5, [5, 5]), ((1, 3), [3, 3, 1]), ((2, 9), [4, 3])]
)
def test_calls_fit_the_models_batch(core, negate_model, batch, sizes):
    model, shapes = core.read_model(negate_model), []
    model.reshape([batch, 1])
    table = infer(model, {"x": range(7)}, finish=note_shapes(shapes))
    assert shapes == [(size, 1) for size in sizes]
    assert rows_of(table, "y") == [[-n] for n in range(7)]


@pytest.mark.parametrize(
    ("type_name", "axes", "rows"),
    [
        ("string", "[n]", ["один", "", "nul\0"]),
        ("string", "[n, m]", [["a", "b"], ["c"]]),
        ("int32", "[n, a, b, c]", [[[[1, 2]], [[3, 4]]], [[[5]]]]),
        ("float", "[n]", [1.5, float("inf")]),
        ("bool", "[n, m]", [[True], [False]]),
    ],
)
def test_kinds_of_column(identity_model, type_name, axes, rows):
    assert rows_of(infer(identity_model(type_name, axes), {"x": rows}), "y") == rows


def test_a_classifiers_maps_and_types_that_arrow_lacks():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 18, "ai.onnx.ml" : 3]>
        scores (float[n, 2] x) => (seq(map(int64, float)) by_label, bfloat16[n, 2] rounded) {
            by_label = ai.onnx.ml.ZipMap<classlabels_int64s = [7, 9]>(x)
            rounded = Cast<to = 16>(x)
        }""")
    table = infer(model.SerializeToString(), {"x": [[1, 2], [3, 4]]})
    assert rows_of(table, "by_label") == [{7: 1, 9: 2}, {7: 3, 9: 4}]
    assert rows_of(table, "rounded") == [[1, 2], [3, 4]]


def test_hooks_make_the_inputs_and_the_new_columns(negate_model):
    table = infer(
        negate_model,
        {"text": ["ab", "c", "de"]},
        prepare=lambda columns: {"x": [list(text.encode()) for text in columns["text"]]},
        finish=lambda inputs, outputs: {
            "least": outputs["y"].min(axis=1),
            "word": [chr(int(row[0])) for row in inputs["x"]],
        },
    )
    assert table.to_pydict() == {
        "text": ["ab", "c", "de"],
        "least": [-98, -99, -101],
        "word": ["a", "c", "d"],
    }


def test_streams_are_fed_from_threads_but_hooks_stay_on_one(negate_model):
    threads = set()
    table = infer(
        negate_model,
        {"x": [[n] for n in range(100)]},
        {"NUM_STREAMS": 2},
        finish=lambda inputs, outputs: threads.add(threading.current_thread()) or outputs,
    )
    assert_array_equal(rows_of(table, "y"), -np.arange(100)[:, None])
    assert threads == {threading.current_thread()}


@pytest.mark.parametrize(
    ("columns", "hooks", "cause"),
    [
        ({"z": [[1]]}, {}, r"takes \['x'\], which the columns \['z'\] lack"),
        ({"x": [[1]], "y": [0]}, {}, r"would replace the columns \['y'\]"),
        ({"x": [["a"]]}, {}, "input 'x' takes float32"),
        ({"x": [[1], None]}, {}, "input 'x' takes float32"),
        ({"z": [1]}, {"prepare": lambda _: {"w": [[1]]}}, r"the columns \['w'\] lack"),
        ({"z": [1]}, {"prepare": lambda _: {"x": [[1], [2]]}}, "input 'x' must have a first"),
        ({"x": [[1]]}, {"finish": lambda *_: {"sum": 1.0}}, "result 'sum' must have a first"),
    ],
)
def test_errors_name_the_cause(negate_model, columns, hooks, cause):
    with pytest.raises(ferrule.Error, match=cause):
        infer(negate_model, columns, **hooks)
