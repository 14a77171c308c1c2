"""Strings: in and out of Python, through operators that move them, and the text operators."""

import gc

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_array_equal
from onnx import helper
from small_models import compile_model, make_model, run, run_model

import ferrule


def text(values):
    return np.array(values, object)


# Long enough to be on the heap, where a dangling pointer soon shows.
def words(prefix, count):
    return text([f"{prefix} {index} " + "é模" * 20 for index in range(count)])


def assert_text(actual, expected):
    assert_array_equal(actual, text(expected), strict=True)


@pytest.fixture(scope="module")
def identity():
    return compile_model(make_model("y = Identity(x)", {"x": text([""])}, dynamic=True))


@pytest.mark.parametrize(
    "x",
    [
        ["", "é模"],
        [b"", "é模".encode()],
        text(["", "skipped", "é模"])[::2],
        np.array(["", "é模"]),
        np.array(["", "é模"], ">U2"),
        np.array([b"", "é模".encode()]),
    ],
)
def test_every_kind_of_string_goes_in(identity, x):
    assert_text(identity(x)[0], ["", "é模"])
    assert_text(ferrule.Tensor(x).data, ["", "é模"])


def test_nuls_survive(identity):
    assert_text(identity(["a\0b\0"])[0], ["a\0b\0"])


@pytest.mark.parametrize(
    ("x", "error"),
    [
        ([b"\xff"], "takes UTF-8"),
        (["\ud800"], "takes UTF-8"),
        (["a", None], "takes strings, but got NoneType"),
        (np.arange(2), "takes strings, but got int"),
    ],
)
def test_what_is_not_text_is_refused(identity, x, error):
    with pytest.raises(ferrule.Error, match=f"input 'x' {error}"):
        identity(x)


def test_a_weight_that_is_not_utf8_is_refused():
    with pytest.raises(ferrule.Error, match="not UTF-8"):
        run("y = Identity(w)", {}, {"w": text([b"\xff"])})


def test_a_tensor_of_strings_is_a_copy():
    with pytest.raises(ferrule.Error, match="cannot be shared"):
        ferrule.Tensor(text(["a"]), shared_memory=True)
    tensor = ferrule.Tensor(ferrule.Type.string, [2])
    assert_text(tensor.data, ["", ""])
    with pytest.raises(ValueError, match="read-only"):
        tensor.data[0] = "lost"


@pytest.mark.parametrize("constant", ["", "b", "ab"])
def test_strings_survive_being_moved(constant):
    values = {"a": words("a", 3), "b": words("b", 3)}
    weights = {name: values.pop(name) for name in constant}
    weights |= {"order": [5, 0, 3, 1], "shape": [2, 2], "keep": [True, False], "last": [-1]}
    nodes = """joined = Concat<axis=0>(a, b)
        picked = Gather(joined, order)
        square = Reshape(picked, shape)
        turned = Transpose(square)
        filler = Gather(b, last)
        y = Where(keep, turned, filler)
        same = Equal(y, filler)"""
    model = compile_model(make_model(nodes, values, weights, outputs=["y", "same"], opset=19))
    gc.collect()
    y, same = model(values).values()
    assert_text(y, [words("b", 3)[[2, 2]], [words("a", 1)[0], words("b", 3)[2]]])
    assert same.tolist() == [[True, True], [False, True]]


def test_an_output_can_be_fed_back_and_outlives_everything():
    inputs = {"past": words("", 0), "new": words("", 1)}
    model = compile_model(make_model("y = Concat<axis=0>(past, new)", inputs, dynamic=True))
    request = model.create_infer_request()
    request.set_output_tensor(past := ferrule.Tensor(inputs["past"]))
    request.set_tensor("past", past)
    for word in words("fed", 20):
        request.infer({"new": [word]})
    del request, model
    assert_text(past.data, words("fed", 20))


@pytest.mark.parametrize("share_inputs", [False, True])
def test_asynchronous_jobs_keep_their_strings(identity, share_inputs):
    results = {}
    queue = ferrule.AsyncInferQueue(identity, 3)
    queue.set_callback(lambda request, job: results.update({job: request.results[0]}))
    for job in range(30):
        queue.start_async(words(job, job), job, share_inputs=share_inputs)
    queue.wait_all()
    for job in range(30):
        assert_text(results[job], words(job, job))


@pytest.mark.parametrize(
    ("numbers", "strings"),
    [
        (np.float32([0.1, -3, np.inf, -np.inf, np.nan]), ["0.1", "-3", "INF", "-INF", "NaN"]),
        (np.float64([1 / 3]), ["0.3333333333333333"]),
        (np.int64([-(2**63) + 1]), ["-9223372036854775807"]),
        (np.uint64([2**64 - 1]), ["18446744073709551615"]),
        (np.array([True, False]), ["1", "0"]),
        (np.zeros((0, 2), np.int8), np.empty((0, 2))),
    ],
)
def test_cast_to_strings_and_back(numbers, strings):
    assert_text(run("y = Cast<to=8>(x)", {"x": numbers}), strings)
    y = run("y = CastLike(x, like)", {"x": text(strings)}, {"like": numbers})
    assert_array_equal(y, numbers, strict=True)


def test_cast_reads_other_spellings_and_refuses_words():
    assert run("y = Cast<to=1>(x)", {"x": text(["+inf", " 1E2"])}).tolist() == [np.inf, 100]
    assert run("y = Cast<to=6>(x)", {"x": text(["100.5", "+7"])}).tolist() == [100, 7]
    with pytest.raises(ferrule.Error, match=r"Cast.*'12 cats' is not a number"):
        run("y = Cast<to=7>(x)", {"x": text(["12 cats"])})


def test_one_model_computes_on_new_strings_each_time():
    model = make_model("y = StringConcat(x, x)", {"x": text([""])}, opset=20, dynamic=True)
    compiled = compile_model(model)
    for turn in [*range(200), 0]:
        assert_text(compiled(words(turn, 2))[0], words(turn, 2) * 2)


@pytest.mark.parametrize("maxsplit", [-1, 0, 1])
@pytest.mark.parametrize("delimiter", ["", ",", "模,"])
def test_split(delimiter, maxsplit):
    x = text(["", "a模,b,,c模,", " a \t b\nc", "  "])
    node = helper.make_node(
        "StringSplit", ["x"], ["y", "n"], delimiter=delimiter, maxsplit=maxsplit
    )
    y, counts = run_model(make_model([node], {"x": x}, outputs=["y", "n"], opset=20), {"x": x})
    expected = [string.split(delimiter or None, maxsplit) for string in x]
    assert counts.tolist() == [len(row) for row in expected]
    assert y.tolist() == [row + [""] * (max(counts) - len(row)) for row in expected]


def test_the_normalizer_knows_the_case_of_any_letter():
    node = helper.make_node(
        "StringNormalizer", ["x"], ["y"], case_change_action="UPPER", stopwords=["Понедельник"]
    )
    x = text([["понедельник", "école", "a//b/", "模"]])
    assert_text(run([node], {"x": x}), [["ÉCOLE", "A//B/", "模"]])


def vectorizer(**attributes):
    defaults = {"mode": "TF", "min_gram_length": 1, "max_gram_length": 3, "max_skip_count": 0}
    defaults |= {"ngram_counts": [0, 2, 6], "ngram_indexes": [4, 0, 1, 3, 2]}
    defaults |= {"pool_strings": list("ababbaabc"), "weights": [0.5, 1.0, 2.0, 3.0, 4.0]}
    return [helper.make_node("TfIdfVectorizer", ["x"], ["y"], **(defaults | attributes))]


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize(("shortest", "longest", "skips"), [(1, 3, 0), (1, 2, 2), (2, 3, 40)])
@pytest.mark.parametrize("shape", [(30,), (3, 12), (2, 0)])
def test_vectorizer_matches_onnx_runtime(mode, shortest, longest, skips, shape):
    inputs = {"x": np.random.default_rng(0).choice(text(list("abcd")), shape)}
    nodes = vectorizer(
        mode=mode, min_gram_length=shortest, max_gram_length=longest, max_skip_count=skips
    )
    model = make_model(nodes, inputs, dynamic=True)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    assert_array_equal(run_model(model, inputs)[0], expected[0], strict=True)


@pytest.mark.parametrize(
    ("attributes", "error"),
    [
        ({"ngram_counts": [0, 20]}, "rising positions"),
        ({"ngram_counts": [0, 2]}, "7 tokens are not whole 2-grams"),
        ({"ngram_indexes": [0]}, "5 n-grams, but ngram_indexes has 1"),
        ({"ngram_indexes": [-1, 0, 1, 2, 3]}, "positions in the output"),
        ({"pool_strings": list("aaabbaabc")}, "listed twice"),
        ({"mode": "IDF", "weights": [1.0]}, "1 weights for 5 n-grams"),
    ],
)
def test_a_malformed_vectorizer_is_refused(attributes, error):
    with pytest.raises(ferrule.Error, match=error):
        run(vectorizer(**attributes), {"x": text(["a"])})
