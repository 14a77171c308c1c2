"""A model as a Ray Serve application."""

import asyncio
import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray
from ray import serve
from starlette.requests import Request
from starlette.responses import Response

from ferrule._bindings import Cancelled, DeviceFailure, Error
from ferrule._conversion import convert_input
from ferrule.ray._keeper import keeper
from ferrule.ray._shared_model import (
    Config,
    Finish,
    ModelSource,
    Prepare,
    SharedModel,
    assigned_devices,
    together,
)

__all__ = ["bind", "release_unused_models"]

# One fills while another runs.
_BATCHES_IN_PROGRESS = 2


def bind(
    model: ModelSource,
    config: Config | None = None,
    *,
    prepare: Prepare | None = None,
    finish: Finish | None = None,
    max_batch_size: int = 8,
    batch_wait_timeout_s: float = 0,
    **options: Any,
) -> serve.Application:
    """An application for `serve.run`, which takes the inputs by name and gives the outputs by name.

    `prepare(request)` makes the inputs from any other request, and `finish(inputs, outputs)` any
    other reply. Up to `max_batch_size` requests run as one. `options` are those of
    `serve.deployment`, such as `num_replicas` and `ray_actor_options`.
    """
    if max_batch_size < 1:
        raise Error(f"max_batch_size must be 1 or more, found {max_batch_size}")
    if batch_wait_timeout_s < 0:
        raise Error(f"batch_wait_timeout_s must be 0 or more, found {batch_wait_timeout_s}")
    defaults = {"name": "Model", "max_ongoing_requests": _BATCHES_IN_PROGRESS * max_batch_size}
    deployment = serve.deployment(**defaults | options)(_Replica)
    kept = _KeptModel(model, config)
    return deployment.bind(kept, prepare, finish, max_batch_size, batch_wait_timeout_s)


def release_unused_models() -> int:
    """Frees the models of applications that have been deleted or replaced, and counts them."""
    # In this order, an application that starts meanwhile is not taken for one that has gone.
    loans = ray.get(keeper().loans.remote())
    applications = serve.status().applications
    living = {(name, each) for name in applications for each in applications[name].deployments}
    ended = {user: key for user, key in loans.items() if user not in living}
    return int(ray.get(keeper().release.remote(ended)))


class _KeptModel(SharedModel):
    def _store(self, export: NDArray[np.uint8]) -> Any:
        release_unused_models()
        return ray.get(keeper().keep.remote(export))

    def _fetch(self) -> Any:
        replica = serve.get_replica_context()
        export = ray.get(keeper().lend.remote(self._export, (replica.app_name, replica.deployment)))
        if export is None:
            raise Error("the cluster no longer has this application's model; call `bind` again")
        return ray.get(export)


class _Replica:
    """BATCH gathers the requests. Unlike stacking them, it is right for any model."""

    def __init__(
        self,
        model: SharedModel,
        prepare: Prepare | None,
        finish: Finish | None,
        batch_size: int,
        timeout: float,
    ) -> None:
        self._prepare, self._finish = prepare, finish
        devices = [f"BATCH:{device}({batch_size})" for device in assigned_devices()]
        config = {"AUTO_BATCH_TIMEOUT": round(1000 * timeout)}
        self._compiled = model.compile(together(devices), config)
        requests = self._compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")
        self._threads = ThreadPoolExecutor(_BATCHES_IN_PROGRESS * requests)

    async def __call__(self, request: Any) -> Any:
        if not isinstance(request, Request):
            return await self._answer(request)
        if request.method != "POST":
            problem = {"error": f"expected POST, found {request.method}"}
            return _respond(problem, HTTPStatus.METHOD_NOT_ALLOWED, {"Allow": "POST"})
        try:
            return _respond(await self._answer(_parse(await request.body())))
        except Error as error:
            return _respond({"error": str(error)}, _status_for(error))

    async def _answer(self, request: Any) -> Any:
        inputs = self._read_inputs(request)
        results = await asyncio.wrap_future(self._threads.submit(self._compiled, inputs))
        return self._finish(inputs, results.by_name()) if self._finish else results.by_name()

    def _read_inputs(self, request: Any) -> dict[str, Any]:
        try:
            values = self._prepare(request) if self._prepare else request
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise Error(f"cannot prepare the request: {type(error).__name__}: {error}") from error
        ports = self._compiled.inputs
        if not isinstance(values, Mapping):
            names = [port.any_name for port in ports]
            raise Error(f"expected the inputs {names} by name, found a {type(values).__name__}")
        inputs = dict(values)
        for port in ports:
            if inputs.get(name := port.any_name) is not None and not port.is_sequence:
                inputs[name] = convert_input(inputs[name], port.element_type.to_dtype(), name)
        return inputs


def _status_for(error: Error) -> HTTPStatus:
    match error:
        case DeviceFailure():
            return HTTPStatus.INTERNAL_SERVER_ERROR
        case Cancelled():
            return HTTPStatus.SERVICE_UNAVAILABLE
    return HTTPStatus.BAD_REQUEST


def _parse(body: bytes) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError) as error:
        raise Error(f"the request is not JSON: {error}") from error


def _respond(
    reply: Any, status: HTTPStatus = HTTPStatus.OK, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(json.dumps(_plain(reply)), status, headers, "application/json")


def _plain(value: Any) -> Any:
    """In JSON's types. It has no NaN or infinities, so those become strings."""
    match value:
        case np.ndarray() | np.generic():
            is_plain = value.dtype.kind in "biuf" and np.isfinite(value).all()
            return value.tolist() if is_plain else _plain(value.tolist())
        case Mapping():
            return {key: _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case float() if not np.isfinite(value):
            return json.dumps(value)
    return value
