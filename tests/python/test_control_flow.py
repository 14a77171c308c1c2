"""Models that are not one graph: branches, loops, sequences, functions and ranks found late."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from small_models import assert_same, noise

import ferrule


def parse(text, opset=18):
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
    return onnx.parser.parse_model(header + text).SerializeToString()


def compile_text(text, opset=18, **config):
    return ferrule.Core().compile_model(parse(text, opset), "CPU", config)


def assert_same_value(actual, expected):
    if isinstance(expected, list):
        for item, wanted in zip(actual, expected, strict=True):
            assert_same(item, wanted)
    else:
        assert_same(actual, expected)


def check(text, *feeds, opset=18):
    """One compiled model takes each feed in turn, twice over, and agrees with ONNX Runtime."""
    compiled = compile_text(text, opset)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    oracle = onnxruntime.InferenceSession(parse(text, opset), options)
    for feed in feeds * 2:
        for actual, expected in zip(compiled(feed).values(), oracle.run(None, feed), strict=True):
            assert_same_value(actual, expected)


SQUEEZE_IF_SINGLE = """
g (float[N] x) => (float[] y) <int64[1] one = {1}> {
  n = Shape(x)
  single = Equal(n, one)
  z = If(single) <then_branch = t () => (float[] a) { a = Squeeze(x) },
                  else_branch = e () => (float[] b) { b = Identity(x) }>
  y = Relu(z)
}"""


def test_branches_may_differ_in_rank():
    compiled = compile_text(SQUEEZE_IF_SINGLE)
    for length, shape in [(1, ()), (3, (3,)), (1, ())]:
        x = noise(length)
        assert_same(compiled(x)[0], np.maximum(x, 0).reshape(shape))


def test_a_branch_that_the_shapes_decide_is_part_of_the_graph(core):
    model = core.read_model(parse(SQUEEZE_IF_SINGLE))
    model.reshape([1])
    assert model.output().shape == ()


BRANCHES = """
g (bool c, float[N, 4] x) => (float[N, 4] y, float[N, 4] z) <float[4] w = {1, 2, 3, 4}> {
  r = Relu(x)
  y, z = If(c) <
    then_branch = t () => (float[N, 4] a, float[N, 4] b) {
      a = Mul(r, w)
      b = If(c) <then_branch = tt () => (float[N, 4] p) { p = Add(a, x) },
                 else_branch = te () => (float[N, 4] q) { q = Neg(a) }>
    },
    else_branch = e () => (float[N, 4] a, float[N, 4] b) <float[1] v = {7}> {
      a = Sub(v, r)
      b = Identity(a)
    }>
}"""


def test_branches_nest_and_read_what_is_around_them():
    check(BRANCHES, *({"c": np.array(n % 2 == 0), "x": noise(n, 4)} for n in (2, 3, 0, 1, 6)))


def test_threads_share_a_model_whose_stages_are_not_yet_compiled():
    compiled = compile_text(BRANCHES, NUM_STREAMS=2)

    def work(n):
        x = noise(n, 4)
        expected = np.maximum(x, 0) * np.float32([1, 2, 3, 4]) if n % 2 else 7 - np.maximum(x, 0)
        assert_same(compiled({"c": n % 2 == 1, "x": x})["y"], expected)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(200)))


def test_an_error_in_a_branch_names_both_nodes_and_spares_the_other_branch():
    compiled = compile_text("""
    g (bool c, float[3] x, int64[1] i) => (float[] y) {
      [choice] y = If(c) <then_branch = t () => (float[] a) { [lookup] a = Gather(x, i) },
                          else_branch = e () => (float[] b) { b = Neg(x) }>
    }""")
    x = noise(3)
    with pytest.raises(ferrule.Error, match=r"'choice'.*'lookup'.*index 5 is out of range"):
        compiled([True, x, [5]])
    assert_same(compiled([False, x, [5]])[0], -x)
    assert_same(compiled([True, x, [2]])[0], x[2:])


@pytest.mark.parametrize("fetch", ["call", "request"])
def test_stale_annotations_bind_neither_inside_nor_after_control_flow(fetch):
    compiled = compile_text("""
    g (bool c, int64 n, float[N, 3] x) => (int8[7] y, float[1, 1] steps) <double[9, 9] picked> {
      picked = If(c) <then_branch = t () => (float[5] a) <int64[2] r> { r = Relu(x)
                                                                       a = Neg(r) },
                      else_branch = e () => (bool[1, 1, 1] b) { b = Transpose(x) }>
      last, steps = Loop(n, "", picked) <body = b (int64 i, bool go, float[1] u)
                                                => (bool go, float[2] v, float[4, 4] step) {
        v = Add(u, u)
        step = Neg(u)
      }>
      y = Abs(last)
    }""")
    infer = compiled if fetch == "call" else compiled.create_infer_request().infer
    for condition, rows in [(True, 2), (False, 4), (True, 1)]:
        x = noise(rows, 3)
        picked = -np.maximum(x, 0) if condition else x.T
        y, steps = infer([condition, 2, x]).values()
        assert_same(y, abs(4 * picked))
        assert_same(steps, np.stack([-picked, -2 * picked]))


def test_operators_missing_in_a_branch_are_reported_when_compiling():
    with pytest.raises(ferrule.Error, match=r"not supported: local\.Unheard"):
        compile_text("""
        g (bool c, float[3] x) => (float[] y) {
          y = If(c) <then_branch = t () => (float[] a) { a = local.Unheard(x) },
                     else_branch = e () => (float[] b) { b = Neg(x) }>
        }""")


@pytest.mark.parametrize(
    ("branch", "error"),
    [
        ("(float[] a) { a = Neg(nowhere) }", "reads 'nowhere', which nothing defines"),
        ("(float[] a) { a = Neg(d)\n d = Neg(a) }", "is part of a cycle"),
        ("(float[] a, float[] d) { a = Neg(x)\n d = Neg(x) }", "should have 0 inputs and 1 out"),
    ],
)
def test_a_malformed_branch_is_refused_by_name(branch, error):
    with pytest.raises(ferrule.Error, match=f"'choice'.*{error}"):
        compile_text(f"""
        g (bool c, float[3] x) => (float[] y) {{
          [choice] y = If(c) <then_branch = t () => {branch},
                              else_branch = e () => (float[] b) {{ b = Neg(x) }}>
        }}""")


def test_a_loop_grows_its_state_and_stops_on_its_condition():
    text = """
    g (int64 n, float[1, 2] x, float limit) => (float[] all, float[] sums) <bool yes = {1}> {
      all, sums = Loop(n, yes, x) <body = b (int64 i, bool c, float[M, 2] rows)
                                         => (bool more, float[K, 2] longer, float sum) {
        step = Cast <to = 1> (i)
        row = Add(x, step)
        longer = Concat <axis = 0> (rows, row)
        sum = ReduceSum <keepdims = 0> (longer)
        more = Less(sum, limit)
      }>
    }"""
    x = np.float32([[1, 2]])
    cases = [(3, 1e9), (0, 1e9), (200, 50), (200, 1e9)]
    check(text, *({"n": np.array(n), "x": x, "limit": np.array(top, "f")} for n, top in cases))


def test_a_loop_swaps_its_state_and_changes_its_rank():
    compiled = compile_text("""
    g (int64 n, float[2] x, float[3] y) => (float[] p, float[] q) <int64[1] front = {0}> {
      p, q = Loop(n, "", x, y) <body = b (int64 i, bool c, float[] u, float[] v)
                                        => (bool c, float[] v, float[] deeper) {
        deeper = Unsqueeze(u, front)
      }>
    }""")
    x, y = noise(2), noise(3)
    p, q = compiled([3, x, y]).values()
    assert_same(p, y[None])
    assert_same(q, x[None, None])


def test_an_endless_loop_can_be_cancelled():
    request = compile_text("""
    g (float[1] x) => (float[1] y) {
      y = Loop("", "", x) <body = b (int64 i, bool c, float[1] u) => (bool c, float[1] u) {}>
    }""").create_infer_request()
    request.start_async(noise(1))
    threading.Timer(0.05, request.cancel).start()
    with pytest.raises(ferrule.Error, match="cancelled"):
        request.wait()


def test_a_scan_takes_any_axes_and_directions():
    text = """
    g (float[B, 3] s, float[B, T, 3] x, float[T, B, 3] z) => (float[B, 3] last, float[B, 3, T] ys) {
      last, ys = Scan(s, x, z) <num_scan_inputs = 2, scan_input_axes = [-2, 0],
          scan_input_directions = [1, 0], scan_output_axes = [-1], scan_output_directions = [1],
          body = b (float[B, 3] h, float[B, 3] u, float[B, 3] v) => (float[B, 3] n, float[B, 3] y) {
        y = Mul(h, u)
        n = Add(y, v)
      }>
    }"""
    feeds = [
        {"s": noise(b, 3), "x": noise(b, t, 3), "z": noise(t, b, 3)} for b, t in [(2, 5), (1, 1)]
    ]
    check(text, *feeds)
    last, ys = compile_text(text)([noise(2, 3), noise(2, 0, 3), noise(0, 2, 3)]).values()
    assert_same(last, noise(2, 3))
    assert ys.shape == (2, 3, 0)


def test_a_sequence_is_built_in_a_loop_and_joined():
    text = """
    g (int64 n, float[N, 2] x) => (float[M, 2] y, seq(float[?, 2]) parts) <int64 first = {0}> {
      start = SplitToSequence(x)
      built = Loop(n, "", start) <body = b (int64 i, bool c, seq(float[?, 2]) s)
                                          => (bool more, seq(float[?, 2]) t) {
        more = Identity(c)
        oldest = SequenceAt(s, i)
        twice = Concat <axis = 0> (oldest, oldest)
        t = SequenceInsert(s, twice)
      }>
      parts = SequenceErase(built, first)
      y = ConcatFromSequence <axis = 0> (parts)
    }"""
    check(text, {"n": np.array(4), "x": noise(2, 2)}, {"n": np.array(0), "x": noise(3, 2)})


def test_a_sequence_grows_in_place_only_where_nothing_else_can_see_it():
    text = """
    g (int64 n, seq(float[2]) start, float[2] x) => (seq(float[2]) built, seq(float[2]) longer,
                                                     int64[N] lengths, int64 first) {
      built, lengths = Loop(n, "", start) <body = b (int64 i, bool c, seq(float[2]) s)
                                                   => (bool more, seq(float[2]) u, int64 length) {
        more = Identity(c)
        t = SequenceInsert(s, x)
        u = SequenceInsert(t, x, i)
        length = SequenceLength(t)
      }>
      longer = SequenceInsert(built, x)
      first = SequenceLength(start)
    }"""
    feed = {"n": np.array(50), "start": [noise(2) + 1], "x": noise(2)}
    check(text, feed, feed)


@pytest.mark.parametrize(
    ("split", "given"),
    [("x", ""), ("x, by", "int64 by = {4},"), ("x, by", "int64[3] by = {1, 2, 3},")],
)
def test_a_sequence_that_is_taken_apart_at_once_leaves_one_graph(core, split, given):
    text = f"""
    g (float[N, 6] x) => (float[] y) <{given} int64 last = {{-1}}> {{
      parts = SplitToSequence <axis = 1, keepdims = {int(split != "x")}> ({split})
      a = SequenceAt(parts, last)
      b = Neg(a)
      one = SequenceConstruct(a)
      both = SequenceInsert(one, b)
      y = ConcatFromSequence <axis = -1, new_axis = 1> (both)
    }}"""
    check(text, {"x": noise(2, 6)}, {"x": noise(5, 6)})
    # Only what is lowered before the model runs has its shape inferred.
    assert core.read_model(parse(text)).output().partial_shape[0].name == "N"


def test_a_position_outside_a_sequence_is_an_error():
    compiled = compile_text("""
    g (seq(float[N]) s, int64 i) => (float[N] y) { [pick] y = SequenceAt(s, i) }""")
    items = [noise(2), noise(3)]
    with pytest.raises(ferrule.Error, match=r"'pick'.*index 2 is out of range"):
        compiled({"s": items, "i": 2})
    assert_same(compiled({"s": items, "i": -1})[0], items[1])


def test_an_optional_input_may_be_left_out():
    compiled = compile_text("""
    g (float[2] x, optional(float[2]) bias) => (float[2] y) {
      given = OptionalHasElement(bias)
      y = If(given) <then_branch = t () => (float[2] a) { b = OptionalGetElement(bias)
                                                          a = Add(x, b) },
                     else_branch = e () => (float[2] a) { a = Identity(x) }>
    }""")
    x = noise(2)
    assert_same(compiled({"x": x, "bias": x})[0], 2 * x)
    assert_same(compiled({"x": x})[0], x)


def test_axes_and_ranks_may_come_with_the_data():
    text = """
    g (float[A, B, C] x, int64[K] axes, int64[R] shape) => (float[] y, float[] z, float[] s) {
      sum = ReduceSum <keepdims = 0> (x, axes)
      y = Relu(sum)
      z = Reshape(x, shape)
      thin = Squeeze(x)
      s = Neg(thin)
    }"""
    cases = [((2, 3, 4), [0], [-1]), ((2, 1, 4), [1, 2], [2, 2, 2]), ((1, 1, 1), [2], [1, 1])]
    # More sizes than there are stages kept for one node.
    cases += [((n, 1, 2), [n % 3], [2, -1]) for n in range(1, 50)]
    check(text, *({"x": noise(*x), "axes": np.array(a), "shape": np.array(s)} for x, a, s in cases))


def test_an_input_needs_no_declared_rank():
    text = "g (float[] x) => (float[] y) { t = Transpose(x)\n y = Softmax(t) }"
    check(text, *({"x": noise(*shape)} for shape in [(3,), (2, 3), (4, 3), (2, 3, 4)]))


def test_functions_take_attributes_defaults_and_omitted_inputs():
    header = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
    text = f"""
    g (bool c, float[N] x) => (float[N] y, float[N] z) <float top = {{0.5}}> {{
      y = local.Twice <slope = 0.25> (c, x)
      z = local.Leak(x, top)
    }}
    {header} Leak <alpha: float = 2.0> (x, high) => (y) {{
      t = LeakyRelu <alpha: float = @alpha> (x)
      y = Clip(t, "", high)
    }}
    {header} Twice <slope> (c, x) => (y) {{
      t = local.Leak <alpha: float = @slope> (x)
      y = If(c) <then_branch = a () => (float[] u) {{ u = local.Leak <alpha: float = @slope> (t) }},
                 else_branch = b () => (float[N] u) {{ u = Neg(t) }}>
    }}"""
    x = np.float32([-4, 0.25, 3])
    y, z = compile_text(text)([True, x]).values()
    assert_same(y, np.float32([-0.25, 0.25, 3]))
    assert_same(z, np.float32([-8, 0.25, 0.5]))


def test_a_function_that_calls_itself_is_refused():
    with pytest.raises(ferrule.Error, match="nested more than 64 deep"):
        compile_text("""
        g (float[N] x) => (float[N] y) { y = local.F(x) }
        <domain: "local", opset_import: ["local" : 1]> F (x) => (y) { y = local.F(x) }""")
