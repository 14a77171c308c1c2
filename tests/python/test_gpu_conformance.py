"""ONNX's node cases on the GPU: each passes, or `query_model` says beforehand that it cannot run.

Compiling kernels is slow, so only a part runs unless FERRULE_ALL_GPU_CASES is set.
"""

import os
import zlib
from types import SimpleNamespace

import pytest
from test_operators_conformance import EXCEPTIONS, NODE_CASES, check

import ferrule
from ferrule.backend import BackendRep
from onnx_suite import Suite

ONE_IN = 1 if os.environ.get("FERRULE_ALL_GPU_CASES") else 30
NAMES = [name for name in NODE_CASES if zlib.crc32(name.encode()) % ONE_IN == 0]


class RefusedByQuery(Exception):
    pass


@pytest.fixture(scope="module")
def cases():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FERRULE_OPENCL_DEVICES", "all")
        core = ferrule.Core()

        def prepare(proto, device):
            model = core.read_model(proto.SerializeToString())
            supported = core.query_model(model, "GPU")
            if all(op.name in supported for op in model.get_ops()):
                return BackendRep(core.compile_model(model, "GPU"))
            with pytest.raises(ferrule.Error, match=r"HETERO:GPU,CPU|operators that are not supp"):
                core.compile_model(model, "GPU")
            raise RefusedByQuery

        yield Suite(SimpleNamespace(prepare=prepare, supports_device=lambda _: True)).cases("Node")


@pytest.mark.parametrize("name", NAMES)
def test_case(cases, name):
    exception = EXCEPTIONS.get(name)
    try:
        check(cases[name], exception if exception and exception[0] == "differs" else None)
    except RefusedByQuery:
        pytest.skip("query_model refuses it")
