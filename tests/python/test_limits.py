"""What asks for too much is refused with its cause, under caps that doing the work would break."""

import io
import resource
import struct
import zipfile

import numpy as np
import onnx
import pytest
from onnx import helper
from small_models import make_model

X = {"x": np.zeros(1, "f4")}


def caps():
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


@pytest.fixture
def refusal(cli_error, tmp_path):
    """The error of running a model of these bytes on `x`, or on the arguments."""
    np.save(tmp_path / "x.npy", X["x"])

    def run(model, *arguments, name="model.onnx"):
        contents = model if isinstance(model, bytes) else model.SerializeToString()
        (tmp_path / name).write_bytes(contents)
        return cli_error("run", name, *(arguments or ["x.npy"]), "-d", "CPU", preexec_fn=caps)

    return run


@pytest.mark.parametrize(
    ("nodes", "numbers", "cause"),
    [
        ("y = Expand(x, n)", [1 << 25, 1 << 25], "limit is 2^48 elements"),
        ("y = Expand(x, n)", [1 << 62, 1 << 62, 0], "limit is 2^48 elements"),
        ("y = Expand(x, n)", [1] * 33, "rank 33 is past the limit of 32"),
        ("y = Expand(x, n)", [1 << 40], "out of memory"),
        ("y = Tile(x, n)", [1 << 29], "out of memory"),
        ("y = Pad(x, n)", [1 << 62, 1 << 62], "too large"),
        ("a = ConstantOfShape(n)\nb = MatMul(a, a)\ny = Add(b, x)", [1 << 20] * 2, "out of memory"),
    ],
)
@pytest.mark.parametrize("is_fed", [False, True])
def test_a_tensor(refusal, tmp_path, nodes, numbers, cause, is_fed):
    given = {"n": np.array(numbers)}
    np.savez(tmp_path / "all.npz", **X, **given if is_fed else {})
    model = make_model(nodes, X | given) if is_fed else make_model(nodes, X, given)
    assert cause in refusal(model, "all.npz")


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ("y = LSTM <hidden_size = {}> (x, w, w)", "with a hidden_size of {}"),
        (
            "y = Attention <q_num_heads = {}, kv_num_heads = 1> (x, x, x)",
            "expected a q_num_heads from 1 to 2^31, found {}",
        ),
    ],
)
@pytest.mark.parametrize("count", [2**63 - 1, 2**62 + 1, -(2**63)])
def test_an_attribute_that_counts(refusal, node, cause, count):
    given, weights = {"x": np.zeros((1, 1, 1), "f4")}, {"w": np.zeros((1, 4, 1), "f4")}
    assert cause.format(count) in refusal(make_model(node.format(count), given, weights, opset=23))


def test_a_weight_that_the_file_does_not_hold(refusal):
    model = make_model("y = Add(x, w)", X, {"w": np.zeros(1, "f4")})
    model.graph.initializer[0].dims[0] = 1 << 40
    assert "'w'" in refusal(model)


def test_nodes(refusal):
    model = make_model("y = Neg(x)", X)
    one = onnx.GraphProto(node=model.graph.node).SerializeToString()
    model.graph.MergeFromString(one * 1_000_000)
    assert "past the limit of 1000000 nodes" in refusal(model)


def calling(functions):
    model = make_model("y = local.f0(x)", X)
    model.opset_import.append(helper.make_opsetid("local", 1))
    header = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
    for number, body in enumerate(functions):
        model.functions.append(
            onnx.parser.parse_function(f"{header} f{number} (x) => (y) {{ {body} }}")
        )
    return model


def test_functions_that_double_at_each_level(refusal):
    bodies = [f"a = local.f{n + 1}(x) y = local.f{n + 1}(a)" for n in range(60)]
    assert "past the limit of 1000000 nodes" in refusal(calling([*bodies, "y = Neg(x)"]))


def test_a_function_that_calls_itself(refusal):
    assert "nested more than 64 deep" in refusal(calling(["y = local.f0(x)"]))


@pytest.mark.parametrize(
    ("inside", "cause"),
    [
        ("<rt_info>" + "<a>" * 100_000 + "</a>" * 100_000 + "</rt_info>", "more than 64 deep"),
        ("<a " + " ".join(f'a{n}=""' for n in range(100_000)) + "/>", "limit of 256 attributes"),
    ],
    ids=["nesting", "attributes"],
)
def test_an_ir(refusal, inside, cause):
    layers = """<layers>
      <layer id="0" name="x" type="Parameter" version="opset1">
        <data shape="1" element_type="f32"/><output><port id="0" names="x"/></output></layer>
      <layer id="1" name="y" type="Result" version="opset1"><input><port id="0"/></input></layer>
    </layers><edges><edge from-layer="0" from-port="0" to-layer="1" to-port="0"/></edges>"""
    xml = f'<net version="11">{layers}{inside}</net>'
    assert cause in refusal(xml.encode(), name="model.xml")


def test_a_config(refusal, tmp_path):
    (tmp_path / "deep.json").write_text('{"CPU":' * 1000)
    (tmp_path / "long.json").write_text("[" * 10_000_000)
    model = make_model("y = Neg(x)", X)
    assert "nested" in refusal(model, "x.npy", "-load_config", "deep.json")
    assert "limit of 65536 bytes" in refusal(model, "x.npy", "-load_config", "long.json")


def test_a_list_of_devices(cli_error, negate_model):
    device = "AUTO:" * 10_000 + "CPU"
    assert "limit of 4096 bytes" in cli_error(
        "explain", negate_model, "-d", device, preexec_fn=caps
    )


def npy_header(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        file, {"descr": "<f4", "fortran_order": False, "shape": shape}
    )
    return file.getvalue()


def zipped(contents):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", contents)
    return file.getvalue()


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (npy_header((1 << 40,)), "truncated"),
        (npy_header((1 << 40, 1 << 40)), "limit is 2^48 elements"),
        (npy_header((1,) * 33), "rank is past the limit of 32"),
        (b"\x93NUMPY\2\0" + struct.pack("<I", 1 << 31), "header is past the limit"),
        (zipped(npy_header((1,)) + bytes(1 << 22)), "longer than its headers say"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_input_file(refusal, tmp_path, contents, cause):
    (tmp_path / "large.npy").write_bytes(contents)
    assert cause in refusal(make_model("y = Neg(x)", X), "large.npy")
