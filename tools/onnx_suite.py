"""ONNX's own backend suite, as one function for each case."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from onnx.backend.test import BackendTest


class Suite(BackendTest):
    """It also compares absent optionals and the lengths of sequences, which its base cannot."""

    def __init__(self, backend: Any) -> None:
        # Without `is_compatible`, a case that is refused is never skipped.
        plain: Any = SimpleNamespace(
            prepare=backend.prepare, supports_device=backend.supports_device
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the cases overflow and divide by zero on purpose
            super().__init__(plain)

    def cases(self, kind: str) -> dict[str, Callable[[], None]]:
        """Those of a kind, "Node" or "Simple", on the CPU and by name. Neither kind downloads."""
        test_class = self.test_cases[f"OnnxBackend{kind}ModelTest"]
        return {
            name.removesuffix("_cpu"): partial(function, None)
            for name, function in vars(test_class).items()
            if name.endswith("_cpu")
        }

    @classmethod
    def assert_similar_outputs(
        cls,
        ref_outputs: Sequence[Any],
        outputs: Sequence[Any],
        rtol: float,
        atol: float,
        model_dir: str | None = None,
    ) -> None:
        assert len(outputs) == len(ref_outputs), f"{len(outputs)} values for {len(ref_outputs)}"
        for actual, expected in zip(outputs, ref_outputs, strict=True):
            if expected is None:
                assert actual is None, "an optional is present"
            elif isinstance(expected, list):
                assert isinstance(actual, list), f"{type(actual)} for a sequence"
                cls.assert_similar_outputs(expected, actual, rtol, atol)
            else:
                assert isinstance(actual, np.ndarray), f"{type(actual)} for an array"
                array = np.asarray(expected)
                if array.dtype.kind == "U":
                    array = array.astype(object)
                super().assert_similar_outputs([array], [actual], rtol, atol)
