"""The models of onnx_models.txt, and a few that it cannot spell."""

import itertools
import re
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

TYPES = {
    "b8": TensorProto.BOOL,
    "f8": TensorProto.FLOAT8E4M3FN,
    "f16": TensorProto.FLOAT16,
    "f32": TensorProto.FLOAT,
    "f64": TensorProto.DOUBLE,
    "i4": TensorProto.INT4,
    "i8": TensorProto.INT8,
    "i32": TensorProto.INT32,
    "i64": TensorProto.INT64,
    "u8": TensorProto.UINT8,
    "str": TensorProto.STRING,
}
OPERAND = re.compile(rf"\b({'|'.join(TYPES)})(\[.*?\]|\{{.*?\}}|=[-.\w]+)", re.IGNORECASE)
DOMAINS = {"ms.": "com.microsoft.", "ml.": "ai.onnx.ml."}
OTHER_OPSETS = {"com.microsoft": 1, "ai.onnx.ml": 5, "local": 1}
FUNCTION = """
    <domain: "local", opset_import: ["" : 18]>
    leaky <slope: float = 0.5> (x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }"""


def add_operand(graph: onnx.GraphProto, kind: str, text: str, *, constant: bool) -> str:
    name = f"v{len(graph.input) + len(graph.initializer)}"
    element_type = TYPES[kind.lower()]
    words = re.findall(r"[-.\w]+", text)
    shape = [int(word) if word.isdigit() else word for word in words]
    if kind.islower() and not constant:
        graph.input.append(helper.make_tensor_value_info(name, element_type, shape))
        return name
    if text[0] == "[":
        lengths = [length if isinstance(length, int) else 2 for length in shape]
        cycle = [0.5, 1.25, 0.75, 2, 0.3] if kind[0] in "fF" else [1, 0, 1]
        values = np.resize(cycle, lengths)
    else:
        values = np.array(words if text[0] == "{" else words[0])
    if element_type == TensorProto.STRING:
        array = values.astype(str).astype(object)
    else:
        array = values.astype(float).astype(helper.tensor_dtype_to_np_dtype(element_type))
    graph.initializer.append(numpy_helper.from_array(array, name))
    return name


def make_model(text: str, *, constant: bool = False) -> onnx.ModelProto:
    """With `constant`, the inputs are weights too, so that the model is folded."""
    opset, _, text = text[1:].partition(" ") if text[0] == "@" else ("29", "", text)
    graph = onnx.GraphProto(name="seed")
    text = OPERAND.sub(
        lambda found: add_operand(graph, found[1], found[2], constant=constant), text
    )
    text = re.sub(r"\bm[sl]\.", lambda found: DOMAINS[found[0]], text)
    for index, line in enumerate(text.split(";")):
        named = line if re.match(r"[\w\s,]+=", line) else f"t{index} = {line}"
        previous = graph.node[-1].output[0] if graph.node else ""
        graph.node.append(onnx.parser.parse_node(named.replace("$", previous)))
    read = {name for node in graph.node for name in node.input}
    made = [name for node in graph.node for name in node.output]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in made if name not in read)
    opsets = itertools.starmap(helper.make_opsetid, {"": int(opset), **OTHER_OPSETS}.items())
    functions = [onnx.parser.parse_function(FUNCTION)] if "local." in text else []
    return helper.make_model(graph, opset_imports=list(opsets), functions=functions)


def with_other_storage() -> list[onnx.ModelProto]:
    """A weight that is external, sparse, or in the typed fields."""
    external, sparse, typed = (make_model("MatMul(f32[n,32], F32[32,32])") for _ in range(3))
    weight = external.graph.initializer[0]
    onnx.external_data_helper.set_external_data(weight, "weights.bin", offset=64, length=4096)
    weight.ClearField("raw_data")
    values = helper.make_tensor(weight.name, TensorProto.FLOAT, [2], [1, 2])
    indices = numpy_helper.from_array(np.array([[0, 1], [5, 7]]))
    sparse.graph.ClearField("initializer")
    sparse.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [32, 32]))
    column = helper.make_tensor(weight.name, TensorProto.FLOAT, [32], range(32))
    typed.graph.initializer[0].CopyFrom(column)
    return [external, sparse, typed]


def onnx_texts() -> list[str]:
    listing = Path(__file__).with_name("onnx_models.txt").read_text()
    return re.findall(r"^[^#\s].*(?:\n .*)*", listing, re.MULTILINE)


def onnx_models(*, constant: bool = False) -> list[onnx.ModelProto]:
    return [make_model(text, constant=constant) for text in onnx_texts()]
