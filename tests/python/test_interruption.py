"""Ctrl-C and exit, in processes of their own. What they fail to stop meets the time limit."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

PRELUDE = """
import contextlib, os, signal, sys, threading, time, ferrule, numpy as np

core = ferrule.Core()
ENDLESS, BRIEF = np.array(2**62), np.array(3)

@contextlib.contextmanager
def ctrl_c():
    # The timer's thread can run only once the body has released the GIL.
    sys.setswitchinterval(1000)
    threading.Timer(0.03, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        yield
    except KeyboardInterrupt:
        sys.setswitchinterval(0.005)
    else:
        sys.exit("it was not interrupted")
"""
# With BATCH as a second member, AUTO and MULTI do not step aside.
DEVICES = ["CPU", "AUTO:BATCH:CPU(2),CPU", "MULTI:BATCH:CPU(2),CPU", "HETERO:CPU"]


@pytest.fixture
def run(run_python):
    return lambda script, *arguments: run_python(PRELUDE + script, *arguments)


@pytest.fixture
def counting_model(save_graph):
    return save_graph("""
        count (int64 turns) => (float total) <float zero = {0}, float one = {1}> {
            total = Loop(turns, "", zero)
            <body = turn (int64 i, bool c, float a) => (bool c, float b) {
                b = Add(a, one)
            }>
        }""")


@pytest.mark.parametrize("device", DEVICES)
def test_ctrl_c_stops_an_endless_loop_however_it_is_waited_for(run, counting_model, device):
    script = """
compiled = core.compile_model(sys.argv[1], sys.argv[2])
request, queue = compiled.create_infer_request(), ferrule.AsyncInferQueue(compiled, 2)
totals = []
queue.set_callback(lambda done, _: totals.append(done.results[0]))

with ctrl_c():
    compiled(ENDLESS)
totals.append(compiled(BRIEF)[0])
with ctrl_c():
    request.infer(ENDLESS)
totals.append(request.infer(BRIEF)[0])

for wait in (request.wait, lambda: request.wait_for(1e9)):
    request.start_async(ENDLESS)
    with ctrl_c():
        wait()
    totals.append(request.infer(BRIEF)[0])
    request.wait()

for wait in (queue.wait_all, queue.get_idle_request_id, lambda: queue.start_async(BRIEF)):
    for _ in queue:
        queue.start_async(ENDLESS)
    with ctrl_c():
        wait()
    queue.start_async(BRIEF)
    queue.wait_all()
print(*totals)
"""
    assert run(script, counting_model, device).split() == ["3.0"] * 7


def test_ctrl_c_stops_a_call_that_waits_for_others(run, counting_model, negate_model):
    script = """
compiled = core.compile_model(sys.argv[1], "CPU", {"NUM_STREAMS": 1})
other = compiled.create_infer_request()
other.start_async(ENDLESS)
with ctrl_c():
    compiled(BRIEF)
print(other.wait_for(0))
other.cancel()
print(compiled(BRIEF)[0])

batched = core.compile_model(sys.argv[2], "BATCH:CPU(3)", {"AUTO_BATCH_TIMEOUT": 10**7})
with ctrl_c():
    batched([[1.0]])

# Whichever of the two runs the batch, the other's call is not lost.
for delay in (0, 0.015):
    partner = threading.Timer(delay, lambda: print(batched([[2.0]])[0]))
    partner.start()
    time.sleep(0.015 - delay)
    with ctrl_c():
        batched([[1.0]])
    partner.join()
"""
    assert run(script, counting_model, negate_model) == "False\n3.0\n[[-2.]]\n[[-2.]]\n"


@pytest.mark.parametrize(("onnx_type", "threads"), [("float", 1), ("float", 2), ("double", 1)])
def test_ctrl_c_stops_a_step_halfway(run, save_graph, onnx_type, threads):
    model = save_graph(f"""
        product ({onnx_type}[m, k] a, {onnx_type}[k, n] b) => ({onnx_type}[m, n] y) {{
            y = MatMul(a, b)
        }}""")
    script = """
compiled = core.compile_model(sys.argv[1], "CPU", {"INFERENCE_NUM_THREADS": sys.argv[2]})
request, dtype = compiled.create_infer_request(), compiled.input(0).element_type.to_dtype()
# It takes seconds, and zeros that are only read take no memory.
a, b, y = (np.zeros(shape, dtype) for shape in [(65536, 4096), (4096, 2048), (65536, 2048)])
y[::1024, 0] = 1
request.set_output_tensor(ferrule.Tensor(y, shared_memory=True))
with ctrl_c():
    request.infer([a, b])
print(y[::1024, 0].any(), compiled([np.ones((1, 3), dtype), np.ones((3, 1), dtype)])[0])
"""
    assert run(script, model, str(threads)) == "True [[3.]]\n"


def test_ctrl_c_stops_the_folding_of_constants(run, save_graph):
    steps = " ".join(f"p{n + 1} = MatMul(p{n}, p0)" for n in range(2000))
    graph = f"""
        power (float[{{}}] x) => (float[n, n] p2000) <int64[1] one = {{{{1}}}}> {{{{
            length = Shape(x)
            sides = Concat<axis = 0>(length, length)
            p0 = ConstantOfShape(sides)
            {steps}
        }}}}"""
    script = """
for work in (core.read_model, core.compile_model):
    with ctrl_c():
        work(sys.argv[1])

model = core.read_model(sys.argv[2])
signal.signal(signal.SIGALRM, signal.default_int_handler)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.03)  # no other thread runs while it reshapes
    model.reshape([1024])
except KeyboardInterrupt:
    print(model.is_dynamic(), core.compile_model(model, "CPU")(np.zeros(1, "f4"))[0])
"""
    fixed, dynamic = (save_graph(graph.format(length)) for length in (1024, "n"))
    assert run(script, fixed, dynamic) == "True [[0.]]\n"


def test_a_handler_stops_an_inference_only_by_raising_or_cancelling(run, counting_model):
    script = """
compiled = core.compile_model(sys.argv[1], "CPU")
request = compiled.create_infer_request()

def time_out():
    raise TimeoutError

for last_resort in (time_out, request.cancel, lambda: compiled(BRIEF)):
    actions = [lambda: signal.setitimer(signal.ITIMER_REAL, 0.001), last_resort]
    signal.signal(signal.SIGALRM, lambda *_: actions.pop(0)())
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        request.infer(ENDLESS)
    except Exception as error:
        print(repr(error))
"""
    assert run(script, counting_model).splitlines() == [
        "TimeoutError()",
        "Cancelled('the inference was cancelled')",
        "Error('a signal handler cannot use a model while the call that it interrupts is running')",
    ]


IN_FLIGHT = {
    "endless requests": """
for device in ("CPU", "MULTI:BATCH:CPU(2),CPU", "HETERO:CPU"):
    for _ in range(2):
        core.compile_model(sys.argv[1], device).create_infer_request().start_async(ENDLESS)
""",
    "callbacks that start jobs": """
queue = ferrule.AsyncInferQueue(compiled, 4)
queue.set_callback(lambda request, _: request.start_async(np.array(3), share_inputs=True))
for request in queue:
    request.start_async(BRIEF)
time.sleep(0.02)
""",
    "a daemon in an endless call": """
in_daemon(lambda: compiled(ENDLESS))
""",
    "a daemon that waits for an endless job": """
request = compiled.create_infer_request()
request.start_async(ENDLESS)
in_daemon(request.wait)
""",
    "daemons that convert inputs": """
queue = ferrule.AsyncInferQueue(compiled)
for _ in range(2):
    in_daemon(lambda: compiled(3))
    in_daemon(lambda: queue.start_async(3))
""",
    "daemons that compile": """
for _ in range(2):
    in_daemon(lambda: core.compile_model(sys.argv[1], "AUTO:BATCH:CPU(2),CPU")(BRIEF))
""",
    "AUTO compiling": """
compiled = core.compile_model(sys.argv[2], "AUTO:GPU,CPU")
compiled.create_infer_request().start_async(np.ones((1, 64), "f4"))
""",
    "sys.exit from a callback": """
queue = ferrule.AsyncInferQueue(compiled, 2)
queue.set_callback(lambda *_: sys.exit())
queue[0].start_async(BRIEF)
queue[1].start_async(ENDLESS)
queue.wait_all()
print("it has gone on")
""",
    "a fork": """
request = compiled.create_infer_request()
request.start_async(ENDLESS)
if os.fork() == 0:
    compiled.create_infer_request().start_async(ENDLESS)
else:
    sys.exit(os.wait()[1] != 0)
""",
}


@pytest.mark.usefixtures("pocl")
@pytest.mark.parametrize("work", IN_FLIGHT)
def test_exit_is_clean_with_work_in_flight(run, counting_model, digits_folder, work):
    script = """
compiled = core.compile_model(sys.argv[1], "CPU")

def in_daemon(call):
    def repeat():
        while True:
            call()

    threading.Thread(target=repeat, daemon=True).start()
    time.sleep(0.02)
"""
    assert run(script + IN_FLIGHT[work], counting_model, digits_folder / "digits.onnx") == ""


def status_after_ctrl_c(arguments, folder, is_time):
    command = [Path(sys.executable).with_name("ferrule"), *arguments]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None and not is_time(process):
                time.sleep(0.001)
            process.send_signal(signal.SIGINT)
            return process.wait(120)
        finally:
            process.kill()


@pytest.mark.parametrize(
    "command",
    [
        "run MODEL turns.npy -o out.npz",
        "check MODEL turns.npy",
        "bench -m MODEL -i turns.npy -trace out.json",
        "tune MODEL -i turns.npy -o out.json",
    ],
)
def test_ctrl_c_ends_the_command_and_leaves_no_file(tmp_path, counting_model, command):
    def is_computing(process):
        program = Path(f"/proc/{process.pid}/exe").resolve().name
        ticks = Path(f"/proc/{process.pid}/stat").read_text().split()[13]
        return program == "ferrule" and int(ticks) > 20

    np.save(tmp_path / "turns.npy", np.array(2**62))
    before = set(tmp_path.iterdir())
    arguments = command.replace("MODEL", counting_model.name).split()
    assert status_after_ctrl_c(arguments, tmp_path, is_computing) == -signal.SIGINT
    assert set(tmp_path.iterdir()) == before


def test_ctrl_c_lets_the_command_finish_the_file_that_it_is_writing(tmp_path, save_graph):
    model = save_graph("zeros (int64[1] n) => (float[m] y) { y = ConstantOfShape(n) }")
    np.save(tmp_path / "n.npy", np.array([1 << 24]))
    folder = tmp_path / "results"
    folder.mkdir()
    arguments = ["run", model, "n.npy", "-o", folder / "out.npz"]
    status_after_ctrl_c(arguments, tmp_path, lambda _: any(folder.iterdir()))
    assert [file.name for file in folder.iterdir()] == ["out.npz"]
    assert np.load(folder / "out.npz")["y"].shape == (1 << 24,)
