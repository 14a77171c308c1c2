"""The operators of ai.onnx.ml, in what ONNX's own cases leave out."""

import itertools

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from small_models import assert_same, compile_model, make_model, noise, run_model

import ferrule

MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
FEATURES = 5
# Few enough that inputs often equal thresholds.
LEVELS = np.array([-np.inf, -2, -1, -0.0, 0.0, 1e-45, 0.5, 1, 3, np.inf], np.float32)


def ml_model(op, *inputs, version=3, domain="ai.onnx.ml", dynamic=True, **attributes):
    feeds = {f"x{i}": x for i, x in enumerate(inputs)}
    outputs = ["label", "y"] if op.endswith("Classifier") else ["y"]
    for name, value in attributes.items():
        if isinstance(value, np.ndarray):
            attributes[name] = numpy_helper.from_array(value)
    node = helper.make_node(op, list(feeds), outputs, domain=domain, **attributes)
    model = make_model([node], feeds, outputs=outputs, dynamic=dynamic)
    model.opset_import.append(helper.make_opsetid(domain, version))
    return model, feeds


def run_ml(op, *inputs, **attributes):
    return run_model(*ml_model(op, *inputs, **attributes))


def on_onnxruntime(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def check(op, *inputs, oracle=on_onnxruntime, **attributes):
    model, feeds = ml_model(op, *inputs, **attributes)
    for actual, expected in zip(
        run_model(model, feeds), oracle(model).run(None, feeds), strict=True
    ):
        if expected.dtype.kind in "OU":
            assert actual.tolist() == expected.tolist()
        else:
            assert_same(actual, expected)


def floats(*shape):
    return noise(*shape).ravel().tolist()


def samples(rows, missing=True):
    choices = np.append(LEVELS, np.float32(np.nan)) if missing else LEVELS
    return np.random.default_rng(rows).choice(choices, (rows, FEATURES))


def forest(count, prefix, targets, *, modes=MODES[:5], positive=False):
    """Lopsided trees, some only a leaf. Each leaf votes for the `targets(tree)`."""
    rng = np.random.default_rng(count)
    nodes, votes = [], []

    def grow(tree, ids, depth):
        own = next(ids)
        row = [tree, own, "LEAF", 0, 0.0, 0, 0, 0]
        nodes.append(row)
        if depth > 0 and rng.random() < 0.85:
            test = [str(rng.choice(modes)), int(rng.integers(FEATURES)), float(rng.choice(LEVELS))]
            children = [grow(tree, ids, depth - 1) for _ in range(2)]
            row[2:] = [*test, int(rng.integers(2)), *children]
        else:
            for target in targets(tree):
                votes.append(
                    [tree, own, target, rng.random() / count if positive else rng.normal()]
                )
        return own

    for tree in range(count):
        grow(tree, itertools.count(), 5)
    names = "treeids nodeids modes featureids values missing_value_tracks_true"
    names = [f"nodes_{name}" for name in [*names.split(), "truenodeids", "falsenodeids"]]
    names += [f"{prefix}_{name}" for name in ["treeids", "nodeids", "ids", "weights"]]
    columns = [*zip(*nodes, strict=True), *zip(*votes, strict=True)]
    return {name: list(column) for name, column in zip(names, columns, strict=True)}


def regressor(count, targets=1, **options):
    return forest(count, "target", lambda _: range(targets), **options) | {"n_targets": targets}


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize(("trees", "rows"), [(1, 1), (3, 21), (50, 1), (50, 43), (11, 2500)])
def test_tree_regressor(aggregate, trees, rows):
    # The last target gets no votes.
    attributes = forest(trees, "target", lambda tree: range(tree % 2, 2))
    attributes |= {"n_targets": 3, "base_values": [1.0, -2.0, 0.0], "aggregate_function": aggregate}
    check("TreeEnsembleRegressor", samples(rows), **attributes)


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_with_missing_values(mode):
    # ONNX Runtime lets NaN pass BRANCH_NEQ whatever the node says.
    attributes = regressor(4, modes=[mode])
    check("TreeEnsembleRegressor", samples(60), oracle=ReferenceEvaluator, **attributes)


@pytest.mark.parametrize("dtype", [np.float64, np.int64, np.int32])
def test_trees_on_other_types(dtype):
    x = (3 * noise(30, FEATURES)).astype(dtype)
    attributes = forest(9, "class", lambda _: range(3))
    check("TreeEnsembleClassifier", x, classlabels_int64s=[4, 5, 6], **attributes)


def stump(**changes):
    return {
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_featureids": [0, 0, 0],
        "nodes_values": [1.0, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        "target_treeids": [0, 0],
        "target_nodeids": [1, 2],
        "target_ids": [0, 0],
        "target_weights": [10.0, 20.0],
        "n_targets": 1,
    } | changes


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_thresholds_of_f64_are_not_rounded(dtype):
    attributes = stump(nodes_values=None, nodes_values_as_tensor=np.array([1 - 1e-12, 0, 0]))
    (y,) = run_ml("TreeEnsembleRegressor", np.array([[0.5], [1]], dtype), **attributes)
    assert y.tolist() == [[10], [20]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_truenodeids": [7, 0, 0]}, "tree 0 has no node 7"),
        ({"nodes_falsenodeids": [0, 0, 0]}, "cycle"),
        ({"nodes_nodeids": [0, 1, 1]}, "two nodes 1"),
        ({"nodes_featureids": [5, 0, 0]}, "feature 5, but the input has 5"),
        ({"nodes_featureids": [-1, 0, 0]}, "feature -1"),
        ({"nodes_values": [1.0]}, "expected 3 nodes_values, found 1"),
        ({"nodes_modes": ["BRANCH_UP", "LEAF", "LEAF"]}, "BRANCH_UP"),
        ({"target_ids": [0, 1]}, "target 1, but there are 1"),
        ({"target_treeids": [0, 3]}, "no tree 3"),
        ({"base_values": [1.0, 2.0]}, "expected 1 base values"),
        ({"n_targets": 0}, "0 targets"),
    ],
)
def test_malformed_trees(changes, message):
    with pytest.raises(ferrule.Error, match=f"TreeEnsembleRegressor.*{message}"):
        run_ml("TreeEnsembleRegressor", samples(2), **stump(**changes))


def test_one_forest_takes_any_number_of_rows():
    model, _ = ml_model("TreeEnsembleRegressor", samples(1), **regressor(40, 2))
    compiled, x = compile_model(model), samples(1100)
    (expected,) = on_onnxruntime(model).run(None, {"x0": x})
    for rows in [0, 1, 7, 8, 9, 200, 1100, 1]:
        assert_same(compiled({"x0": x[:rows]})["y"], expected[:rows])


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_tree_classifier(transform):
    attributes = forest(12, "class", lambda tree: [tree % 3])
    attributes |= {"classlabels_strings": ["a", "b", "c"], "base_values": [0.5, 0.0, -1.0]}
    check("TreeEnsembleClassifier", samples(40), post_transform=transform, **attributes)


@pytest.mark.parametrize(
    ("positive", "transform", "base"),
    [
        (True, "NONE", None),
        (False, "NONE", None),
        (False, "LOGISTIC", None),
        (False, "LOGISTIC", [0.7]),
    ],
)
def test_one_score_for_two_classes(positive, transform, base):
    attributes = forest(10, "class", lambda _: [0], positive=positive)
    attributes |= {"classlabels_int64s": [3, 8], "post_transform": transform, "base_values": base}
    check("TreeEnsembleClassifier", samples(40), **attributes)


def test_two_scores_for_two_classes():
    # As XGBoost's multi:softprob has them. ONNX Runtime swaps the classes here.
    attributes = forest(10, "class", lambda tree: [tree % 2])
    attributes |= {"classlabels_int64s": [3, 8], "base_values": [0.2, -0.2]}
    attributes |= {"post_transform": "SOFTMAX", "oracle": ReferenceEvaluator}
    check("TreeEnsembleClassifier", samples(40), **attributes)


def chain(count, dtype, **attributes):
    """One tree in which each node has leaf i if it passes, and otherwise the next node."""
    return {
        "version": 5,
        "n_targets": 1,
        "tree_roots": [0],
        "nodes_featureids": [0] * count,
        "nodes_splits": np.arange(count, dtype=dtype),
        "nodes_truenodeids": list(range(count)),
        "nodes_trueleafs": [1] * count,
        "nodes_falsenodeids": list(range(1, count + 1)),
        "nodes_falseleafs": [0] * (count - 1) + [1],
        "leaf_targetids": [0] * (count + 1),
        "leaf_weights": np.arange(count + 1, dtype=dtype),
    } | attributes


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_set_membership(dtype):
    members = np.array([9, -4, 2, 2, 0, 17, np.nan, np.nan, 1, 2, 3, np.nan], dtype)
    attributes = chain(3, dtype, nodes_modes=np.full(3, 6, np.uint8), membership_values=members)
    x = np.array([9, -4, 2, -0.0, 17, 1, 3, np.nan, 2.5, -5, 18], dtype)[:, None]
    (y,) = run_ml("TreeEnsemble", x, nodes_missing_value_tracks_true=[0, 0, 1], **attributes)
    assert_same(y, np.array([0, 0, 0, 0, 0, 2, 2, 2, 3, 3, 3], dtype)[:, None])


def test_a_very_deep_tree():
    attributes = chain(100_000, np.float32, nodes_modes=np.zeros(100_000, np.uint8))
    (y,) = run_ml("TreeEnsemble", np.array([[2.5], [1e9]], np.float32), **attributes)
    assert y.tolist() == [[3], [100_000]]


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("shape", [(4,), (9, 4)])
def test_linear_models(transform, shape):
    attributes = {
        "coefficients": floats(3, 4),
        "intercepts": floats(3),
        "post_transform": transform,
    }
    check("LinearClassifier", noise(*shape), classlabels_ints=[7, 5, 6], **attributes)
    check("LinearRegressor", noise(*shape), targets=3, **attributes)


def test_one_row_of_coefficients_for_two_classes():
    attributes = {"coefficients": floats(4), "intercepts": [0.1], "post_transform": "LOGISTIC"}
    attributes |= {"classlabels_strings": ["no", "yes"], "oracle": ReferenceEvaluator}
    check("LinearClassifier", noise(9, 4), **attributes)


def test_probit_and_zero_scores():
    x = np.array([[0.1, 0.9], [0.3, 0.75]], np.float32)
    identity = {"coefficients": [1.0, 0.0, 0.0, 1.0], "targets": 2}
    check("LinearRegressor", x, post_transform="PROBIT", **identity)
    check("LinearRegressor", np.triu(x), post_transform="SOFTMAX_ZERO", **identity)


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
@pytest.mark.parametrize("counts", [[3, 4], [3, 1, 2, 4]])
@pytest.mark.parametrize("platt", [False, True])
def test_support_vectors(kernel, counts, platt):
    classes, vectors = len(counts), sum(counts)
    pairs = classes * (classes - 1) // 2
    shared = {"kernel_type": kernel, "kernel_params": [0.3, 0.2, 3.0]}
    shared |= {"support_vectors": floats(vectors, 4)}
    own = {"vectors_per_class": counts, "classlabels_ints": list(range(10, 10 + classes))}
    own |= {"coefficients": floats(classes - 1, vectors), "rho": floats(pairs)}
    if platt:
        own |= {"prob_a": floats(pairs, 1), "prob_b": floats(1, pairs)}
    check("SVMClassifier", noise(25, 4), **shared, **own)
    own = {"n_supports": vectors, "coefficients": floats(vectors), "rho": [0.1]}
    check("SVMRegressor", noise(25, 4), one_class=int(platt), **shared, **own)


@pytest.mark.parametrize(("offset", "spread"), [(1000, 1), (0, 1000)])
def test_radial_kernel_on_unscaled_data(offset, spread):
    vectors = noise(6, 4) * spread + offset
    attributes = {"kernel_type": "RBF", "kernel_params": [0.5, 0.0, 0.0], "n_supports": 6}
    attributes |= {"support_vectors": vectors.ravel().tolist(), "coefficients": floats(6)}
    check("SVMRegressor", vectors + 0.25, rho=[0.0], **attributes)


def test_svm_without_support_vectors():
    attributes = {"kernel_params": [0.0, 0.0, 0.0], "rho": [0.5]}
    check("SVMRegressor", noise(6, 4), n_supports=0, coefficients=floats(4), **attributes)
    attributes |= {"coefficients": floats(3, 4), "classlabels_ints": [1, 2, 3]}
    check("SVMClassifier", noise(6, 4), **attributes)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
def test_cdist(metric):
    check("CDist", noise(5, 3), noise(7, 3), metric=metric, domain="com.microsoft", version=1)


NUMBERS = np.array([[1, -2, 3], [0, 0, 0], [4, 9, -1]])
REALS = NUMBERS.astype(np.float32)
GAPS = np.where(NUMBERS == 0, np.nan, REALS)
WORDS = np.array([["b", "", "zebra"], ["a", "b", "ü"]], object)
CODES = {"cats_strings": ["a", "b", "ü"], "cats_int64s": [9, 0, -2]}


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("Scaler", [NUMBERS], {"offset": [1.0, 2.0, 3.0], "scale": [0.5, 2.0, -1.0]}),
        ("Scaler", [NUMBERS + 1e9], {"offset": [1e9], "scale": [0.5]}),
        *[("Normalizer", [REALS], {"norm": norm}) for norm in ["MAX", "L1", "L2"]],
        ("Normalizer", [NUMBERS[0]], {"norm": "L2"}),
        ("Imputer", [GAPS], {"imputed_value_floats": floats(3), "replaced_value_float": np.nan}),
        ("Imputer", [REALS], {"imputed_value_floats": [7.0], "replaced_value_float": 9.0}),
        ("Imputer", [NUMBERS], {"imputed_value_int64s": [2**60 + 1], "replaced_value_int64": -1}),
        ("Binarizer", [REALS], {"threshold": 1.0}),
        ("OneHotEncoder", [NUMBERS], {"cats_int64s": [9, 0, -2]}),
        ("OneHotEncoder", [REALS], {"cats_int64s": [9, 0, -2]}),
        ("OneHotEncoder", [WORDS], {"cats_strings": ["b", "a", ""]}),
        ("CategoryMapper", [WORDS], CODES | {"default_int64": 5, "default_string": "?"}),
        ("CategoryMapper", [NUMBERS], CODES | {"default_int64": 5, "default_string": "?"}),
        ("LabelEncoder", [WORDS], {"version": 1, "classes_strings": ["a", "b"]}),
        ("LabelEncoder", [NUMBERS], {"version": 1, "classes_strings": ["a", "b"]}),
        ("LabelEncoder", [WORDS], {"keys_strings": ["", "b"], "values_floats": [1.5, 2.5]}),
        (
            "LabelEncoder",
            [GAPS],
            {"version": 4, "keys_floats": [np.nan, 9.0], "values_int64s": [1, 2]},
        ),
        (
            "LabelEncoder",
            [np.arange(900)],
            {"keys_int64s": range(0, 900, 3), "values_int64s": range(300)},
        ),
        ("ArrayFeatureExtractor", [REALS, np.array([[2], [0]])], {}),
        ("ArrayFeatureExtractor", [WORDS[0], np.array([2, 2, 0, 1])], {}),
        ("FeatureVectorizer", [NUMBERS, NUMBERS, NUMBERS], {"inputdimensions": [2, 5, 3]}),
    ],
)
@pytest.mark.parametrize("dynamic", [False, True])
def test_preprocessing(op, inputs, attributes, dynamic):
    check(op, *inputs, dynamic=dynamic, **attributes)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        (
            "OneHotEncoder",
            [WORDS],
            {"cats_strings": ["b", ""], "zeros": 0},
            "'zebra' is not one of",
        ),
        ("LabelEncoder", [REALS], {"keys_int64s": [1], "values_int64s": [1]}, "keys are i64"),
        (
            "LabelEncoder",
            [NUMBERS],
            {"keys_int64s": [1], "values_int64s": [1, 2]},
            "as many values",
        ),
        ("ArrayFeatureExtractor", [REALS, np.array([3])], {}, "index 3 is out of range"),
        ("Scaler", [REALS[:, :1]], {"offset": [1.0, 2.0]}, "expected 2 columns"),
        ("LinearRegressor", [REALS], {"coefficients": floats(5), "targets": 2}, "coefficients"),
        ("ZipMap", [REALS], {"classlabels_int64s": [1, 2]}, "expected 2 columns"),
    ],
)
def test_bad_input(op, inputs, attributes, message):
    with pytest.raises(ferrule.Error, match=f"{op}.*{message}"):
        run_ml(op, *inputs, dynamic=False, **attributes)
