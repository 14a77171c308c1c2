"""Batch inference over a Ray Dataset."""

from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa
from ray.data import Dataset
from ray.data.block import BlockAccessor

from ferrule._bindings import Error
from ferrule.ray._rows import cut_into_calls, join_results
from ferrule.ray._shared_model import Config, Finish, ModelSource, Prepare, SharedModel

__all__ = ["infer"]


def infer(
    dataset: Dataset,
    model: ModelSource,
    config: Config | None = None,
    *,
    prepare: Prepare | None = None,
    finish: Finish | None = None,
    batch_size: int = 256,
    call_size: int = 32,
    **options: Any,
) -> Dataset:
    """The dataset, with a new column for each of the model's outputs.

    Each input comes from the column of its name, or from `prepare(columns)`, which is given up to
    `batch_size` rows. The model runs on up to `call_size` of them at once. After each such call,
    `finish(inputs, outputs)` returns the columns to add in the outputs' place. `options` are those
    of `Dataset.map_batches`, such as `num_cpus`, `num_gpus` and `compute`.
    """
    if call_size < 1:
        raise Error(f"call_size must be 1 or more, found {call_size}")
    shared = SharedModel(model, config)
    # If they are not known yet, asking would run the earlier steps, so the workers check them.
    if (columns := dataset.columns(fetch_if_missing=False)) is not None:
        if not prepare:
            _require_inputs(shared, columns)
        if not finish:
            _refuse_to_replace(columns, shared.output_names)
    return dataset.map_batches(
        Infer,
        fn_constructor_args=(shared, prepare, finish, call_size),
        batch_size=batch_size,
        # Through NumPy, the other columns would lose their types and their nulls.
        batch_format="pyarrow",
        udf_modifying_row_count=False,
        **options,
    )


class Infer:
    """One worker. Ray's progress reports show this name."""

    def __init__(
        self, shared: SharedModel, prepare: Prepare | None, finish: Finish | None, call_size: int
    ) -> None:
        self._shared, self._prepare, self._finish = shared, prepare, finish
        self._call_size = call_size
        self._compiled = shared.compile()
        requests = self._compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")
        self._map = ThreadPoolExecutor(requests).map if requests > 1 else map

    def __call__(self, table: pa.Table) -> pa.Table:
        values = self._read_inputs(table)
        ports = [port for port in self._compiled.inputs if port.any_name in values]
        calls = list(cut_into_calls(ports, values, len(table), self._call_size))
        inputs = [call.inputs for call in calls]
        outputs = (results.by_name() for results in self._map(self._compiled, inputs))
        results = list(map(self._finish, inputs, outputs) if self._finish else outputs)
        columns = join_results(calls, results, len(table))
        _refuse_to_replace(table.column_names, columns)
        added = BlockAccessor.batch_to_arrow_block(columns)
        for name in columns:
            table = table.append_column(name, added[name])
        return table

    def _read_inputs(self, table: pa.Table) -> Mapping[str, Any]:
        block = BlockAccessor.for_block(table)
        if self._prepare:
            values = self._prepare(block.to_numpy())
            _require_inputs(self._shared, list(values))
            return values
        _require_inputs(self._shared, table.column_names)
        names = (port.any_name for port in self._compiled.inputs)
        return {name: block.to_numpy(name) for name in names if name in table.column_names}


def _require_inputs(shared: SharedModel, columns: Collection[str]) -> None:
    if missing := [name for name in shared.required_inputs if name not in columns]:
        raise Error(
            f"the model takes {missing}, which the columns {columns} lack; "
            "rename them, or make them in `prepare`"
        )


def _refuse_to_replace(columns: Collection[str], added: Iterable[str]) -> None:
    if taken := [name for name in added if name in columns]:
        raise Error(
            f"the results would replace the columns {taken}; "
            "rename or drop those, or name the results in `finish`"
        )
