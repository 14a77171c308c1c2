"""`ferrule.ray` on a real cluster of two nodes. Workers are slow to start, so tests share them."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import onnx
import pytest
import ray
import requests
from manual import RAY_PAGE, python_program
from manual_files import copy_sample
from numpy.testing import assert_allclose, assert_array_equal
from ray import serve

import ferrule
import ferrule.ray.data
import ferrule.ray.serve
from benchmarks.ray_cluster import LOOPBACK, local_cluster

PATIENCE = 120  # seconds, which turn a hang into a failure
LIGHT = {"ray_actor_options": {"num_cpus": 0}}


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FERRULE_OPENCL_DEVICES", "all")
        patch.setenv("POCL_DEVICES", "pthread pthread")
        with local_cluster({"num_cpus": 1}, {"num_cpus": 2, "num_gpus": 2}):
            yield


@pytest.fixture(scope="module")
def post():
    with socket.create_server((LOOPBACK, 0)) as probe:
        port = probe.getsockname()[1]
    serve.start(proxy_location="HeadOnly", http_options={"host": LOOPBACK, "port": port})

    def post(route, body, method="POST"):
        text = body if isinstance(body, str) else json.dumps(body)
        with requests.Session() as session:
            session.trust_env = False
            url = f"http://{LOOPBACK}:{port}/{route}"
            return session.request(method, url, data=text, timeout=PATIENCE)

    return post


def test_a_killed_worker_loses_and_repeats_no_row(core, non_ascii_folder, digits_folder, tmp_path):
    pixels = np.load(digits_folder / "pixels.npy")
    pixels = np.resize(pixels, (400, 64)) + np.linspace(0, 0.1, 400)[:, None]
    expected = core.compile_model(digits_folder / "digits.onnx", "CPU")(pixels)[0]
    death = tmp_path / "death"

    def die_once(columns):
        if 210 in columns["id"] and not death.exists():
            death.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return {"pixels": columns["image"]}

    rows = [{"id": n, "image": image} for n, image in enumerate(pixels)]
    scored = ferrule.ray.data.infer(
        ray.data.from_items(rows, override_num_blocks=10),
        non_ascii_folder / "цифры.onnx",
        prepare=die_once,
        batch_size=8,
        compute=ray.data.ActorPoolStrategy(size=2),
    )
    shutil.rmtree(non_ascii_folder)
    rows = sorted(scored.take_all(), key=lambda row: row["id"])
    assert death.exists()
    assert [row["id"] for row in rows] == list(range(400))
    assert_array_equal([row["image"] for row in rows], pixels)
    assert_allclose([row["probabilities"] for row in rows], expected, atol=1e-6)


def test_blocks_of_even_and_of_ragged_rows_make_one_dataset(negate_model):
    lengths = [2, 2, 2, 3, 3, 3, 1, 4, 2]
    rows = [{"x": [n] * length} for n, length in enumerate(lengths)]
    dataset = ray.data.from_items(rows, override_num_blocks=3).union(ray.data.range(0))
    dataset.context.execution_options.preserve_order = True
    batch = ferrule.ray.data.infer(dataset, negate_model, batch_size=3).take_batch(len(rows))
    assert [y.tolist() for y in batch["y"]] == [[-x for x in row["x"]] for row in rows]


@pytest.mark.parametrize(
    ("row", "options", "cause"),
    [
        ({"z": 0}, {}, r"takes \['x'\], which the columns \['z'\] lack"),
        ({"x": 0, "y": 0}, {}, r"would replace the columns \['y'\]"),
        ({"x": 0}, {"config": {"NUM_STREAM": 1}}, "did you mean NUM_STREAMS"),
        ({"x": 0}, {"call_size": 0}, "call_size must be 1 or more"),
    ],
)
def test_the_driver_refuses_a_bad_job(negate_model, row, options, cause):
    with pytest.raises(ferrule.Error, match=cause):
        ferrule.ray.data.infer(ray.data.from_items([row]), negate_model, **options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "Teleport"),
        ({"max_batch_size": 0}, "max_batch_size must be 1 or more"),
        ({"batch_wait_timeout_s": -1}, "batch_wait_timeout_s must be 0 or more"),
    ],
)
def test_the_driver_refuses_a_bad_service(unsupported_model, options, cause):
    with pytest.raises(ferrule.Error, match=cause):
        ferrule.ray.serve.bind(unsupported_model, **options)


@pytest.mark.parametrize(
    ("cpus", "config", "threads"),
    [
        (0, None, 1),
        (0.5, None, 1),
        (1.5, None, 1),
        (2, None, 2),
        (1, {"INFERENCE_NUM_THREADS": 2}, 2),
    ],
)
def test_a_worker_sizes_itself_to_its_cpus(negate_model, cpus, config, threads):
    @ray.remote(num_cpus=cpus)
    def settings(shared):
        keys = ("EXECUTION_DEVICES", "INFERENCE_NUM_THREADS", "ENABLE_CPU_PINNING")
        return list(map(shared.compile().get_property, keys))

    config = config and ferrule.load_config(json.dumps({"CPU": config}))
    actual = ray.get(
        settings.remote(ferrule.ray.SharedModel(negate_model, config)), timeout=PATIENCE
    )
    assert actual == [["CPU"], min(threads, len(os.sched_getaffinity(0))), False]


def test_a_worker_uses_the_gpus_that_it_was_given(negate_model):
    @ray.remote(num_cpus=0)
    class Worker:
        def devices(self, shared):
            return ray.get_gpu_ids(), shared.compile().get_property("EXECUTION_DEVICES")

    shared = ferrule.ray.SharedModel(negate_model)
    for counts in ([1, 1], [2]):
        workers = [Worker.options(num_gpus=count).remote() for count in counts]
        answers = ray.get([worker.devices.remote(shared) for worker in workers], timeout=PATIENCE)
        for ids, devices in answers:
            assert devices == [f"GPU.{number}" for number in sorted(ids)]
        assert sorted(name for _, devices in answers for name in devices) == ["GPU.0", "GPU.1"]
        for worker in workers:
            ray.kill(worker)


@pytest.mark.parametrize(
    ("ids", "kinds", "expected"),
    [
        (["3"], {"GPU": "discrete"}, ["GPU"]),
        (["1"], {"GPU.0": "discrete", "GPU.1": "integrated"}, ["GPU.0"]),
        (["GPU-8f2a", "GPU-11c0"], {"GPU.0": "discrete", "GPU.1": "discrete"}, ["GPU.0", "GPU.1"]),
        ([2], {"GPU.0": "discrete", "GPU.1": "discrete"}, None),
        ([0], {}, None),
    ],
)
def test_gpus_that_the_driver_has_hidden(monkeypatch, ids, kinds, expected):
    class Core:
        available_devices = ("CPU", *kinds)

        def get_property(self, name, key):
            return kinds[name]

    monkeypatch.setattr(ray, "get_gpu_ids", lambda: ids)
    monkeypatch.setattr("ferrule.ray._shared_model.Core", Core)
    if expected:
        assert ferrule.ray.assigned_devices() == expected
    else:
        with pytest.raises(ferrule.Error, match="Ray gave this worker the GPUs"):
            ferrule.ray.assigned_devices()


def test_the_examples_in_the_docs(core, post, digits_folder, tmp_path, monkeypatch):
    copy_sample(tmp_path)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(python_program(RAY_PAGE.examples("python")), names)
    pixels = names["pixels"]
    expected = core.compile_model(digits_folder / "digits.onnx", "CPU")(pixels)[0]
    assert names["digits"] == dict(enumerate(expected.argmax(axis=1)))
    assert_array_equal(names["labels"], expected.argmax(axis=1))
    assert_allclose(names["probabilities"], expected[:1], atol=1e-6)
    assert_allclose(
        post("digits", {"pixels": pixels.tolist()}).json()["probabilities"], expected, atol=1e-6
    )
    ray.kill(names["reader"])


@pytest.fixture(scope="module")
def lookup(post):
    """Its batches of three never time out. Each request's first axis is normalised by itself."""
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 18]>
        lookup (int64[n] index) => (float[n] value, float[n] share)
        <float[4] table = {1, -1, 0, 2}, float[4] divisors = {0, 0, 0, 4}> {
            numerator = Gather(table, index)
            divisor = Gather(divisors, index)
            value = Div(numerator, divisor)
            share = Softmax<axis = 0>(divisor)
        }""")
    application = ferrule.ray.serve.bind(
        model.SerializeToString(), max_batch_size=3, batch_wait_timeout_s=10 * PATIENCE, **LIGHT
    )
    return serve.run(application, name="lookup", route_prefix="/lookup")


def test_requests_wait_for_a_batch_of_their_own_shape(post, lookup):
    with ThreadPoolExecutor(6) as threads:
        early = [threads.submit(post, "lookup", {"index": x}) for x in ([0], [0, 2], [1], [3, 3])]
        assert not wait(early, timeout=0.5).done
        late = [threads.submit(post, "lookup", {"index": x}) for x in ([3], [2, 1])]
        assert [future.result().json() for future in early + late] == [
            {"value": ["Infinity"], "share": [1]},
            {"value": ["Infinity", "NaN"], "share": [0.5, 0.5]},
            {"value": ["-Infinity"], "share": [1]},
            {"value": [0.5, 0.5], "share": [0.5, 0.5]},
            {"value": [0.5], "share": [1]},
            {"value": ["NaN", "-Infinity"], "share": [0.5, 0.5]},
        ]


def test_a_bad_request_does_not_spoil_its_batch(post, lookup):
    by_handle = lookup.remote({"index": np.array([3], np.int8)})
    with ThreadPoolExecutor(2) as threads:
        good, bad = threads.map(lambda x: post("lookup", {"index": x}), [[3], [77]])
    assert (good.status_code, good.json()["value"]) == (200, [0.5])
    assert bad.status_code == 400
    assert "77" in bad.json()["error"]
    assert_array_equal(
        by_handle.result(timeout_s=PATIENCE)["value"], np.float32([0.5]), strict=True
    )


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("{", "not JSON"),
        ([3], r"expected the inputs \['index'\] by name, found a list"),
        ({}, "index"),
        ({"index": [3], "other": 1}, "other"),
        ({"index": [0.5]}, "input 'index' takes int64, which cannot hold 0.5"),
        ({"index": [[1], [2, 3]]}, "input 'index' is not an array"),
        ({"index": [[3]]}, r"index.*\[1, ?1\]"),
    ],
)
def test_a_malformed_request_is_told_why(post, lookup, body, cause):
    response = post("lookup", body)
    assert response.status_code == 400
    assert re.search(cause, response.json()["error"])


def test_a_failure_that_is_not_the_clients_has_a_status_of_its_own(post, identity_model):
    def fail(inputs, _):
        raise getattr(ferrule, inputs["x"][0])("the cause")

    application = ferrule.ray.serve.bind(identity_model("string"), finish=fail, **LIGHT)
    serve.run(application, name="failing", route_prefix="/failing")
    for kind, status in [("DeviceFailure", 500), ("Cancelled", 503), ("Error", 400)]:
        response = post("failing", {"x": [kind]})
        assert (response.status_code, response.json()) == (status, {"error": "the cause"})


def test_other_refusals(post, lookup):
    assert post("lookup", "", "GET").status_code == 405
    with pytest.raises(ferrule.Error, match="cannot hold 0\\.5"):
        lookup.remote({"index": [0.5]}).result(timeout_s=PATIENCE)


def test_a_replica_restarts_without_its_driver_or_its_file(post, identity_model):
    path = identity_model("string")
    script = """if True:
        import os, sys, ferrule.ray.serve, ray
        ray.init(sys.argv[1])
        application = ferrule.ray.serve.bind(
            sys.argv[2],
            prepare=lambda request: {"x": request["text"].split()},
            finish=lambda inputs, outputs: {"words": outputs["y"], "pid": os.getpid()},
            health_check_period_s=0.2,
            ray_actor_options={"num_cpus": 0},
        )
        os.remove(sys.argv[2])
        ray.serve.run(application, name="words", route_prefix="/words")
    """
    address = ray.get_runtime_context().gcs_address
    subprocess.run([sys.executable, "-c", script, address, path], check=True, timeout=PATIENCE)
    assert ferrule.ray.serve.release_unused_models() == 0
    refusal = post("words", {})
    assert (refusal.status_code, refusal.json()) == (
        400,
        {"error": "cannot prepare the request: KeyError: 'text'"},
    )

    first = post("words", {"text": "a"}).json()["pid"]
    os.kill(first, signal.SIGKILL)
    deadline = time.monotonic() + PATIENCE
    while not (response := post("words", {"text": 'один "two"'})).ok:
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert response.json()["pid"] != first
    assert response.json()["words"] == ["один", '"two"']

    serve.delete("words")
    assert ferrule.ray.serve.release_unused_models() == 1
