"""Times Ferrule on an NVIDIA GPU beside torch.compile and the other GPU runtimes that are there.

    python -m benchmarks.gpu_peers {resnet50,bert_base} {f16,f32}

Weights are seeded, so it needs no network. A time is from the call until the device is done, with
the inputs and outputs on the device unless the name says otherwise. f32 is without TF32 for all.
"""

import argparse
import copy
import math
import os
import statistics
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
import torchvision
import transformers

import ferrule
from benchmarks.models.export import Input, export
from benchmarks.timing import seconds_per_call, seconds_per_job

BATCHES = (1, 32)
ROUNDS, SECONDS = 5, 0.3
# Of the largest output. In f16 Ferrule may also be up to twice as far off as PyTorch is.
TOLERANCES = {"f32": 1e-4, "f16": 1e-2}
OURS = "Ferrule, CUDA"

Tensors = dict[str, torch.Tensor]
# Runs the model once, and returns its output as anything that DLPack can give.
Run = Callable[[], Any]


class Encoder(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.bert = transformers.BertModel(transformers.BertConfig(), add_pooling_layer=False)

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return self.bert(ids, mask).last_hidden_state


def images(batch: int) -> Tensors:
    return {"images": torch.randn(batch, 3, 224, 224)}


def sentences(batch: int) -> Tensors:
    mask = torch.ones(batch, 128, dtype=torch.int64)
    mask[:, 120:] = 0
    return {"ids": torch.randint(1000, 30000, (batch, 128)), "mask": mask}


def resnet50() -> torch.nn.Module:
    model = torchvision.models.resnet50()
    for block in model.modules():  # as in a trained one, which does not amplify rounding errors
        if isinstance(block, torchvision.models.resnet.Bottleneck):
            torch.nn.init.constant_(block.bn3.weight, 0.2)
    torch.optim.swa_utils.update_bn([images(4)["images"]], model)
    return model


MODELS = {"resnet50": (resnet50, images), "bert_base": (Encoder, sentences)}


@dataclass(frozen=True)
class Case:
    module: torch.nn.Module
    path: Path
    precision: str
    inputs: Tensors  # on the GPU

    def compiled(self, device: str, **config: str) -> ferrule.CompiledModel:
        section = {"INFERENCE_PRECISION_HINT": self.precision}
        settings = dict([ferrule.properties.device.properties("GPU", section)]) | config
        return ferrule.Core().compile_model(self.path, device, settings)

    def on_host(self) -> dict[str, Any]:
        return {name: x.cpu().numpy() for name, x in self.inputs.items()}


def with_ferrule(case: Case, driver: str, on_host: bool) -> Run:
    os.environ["FERRULE_GPU_DRIVER"] = driver
    request = case.compiled("GPU").create_infer_request()
    for name, x in (case.on_host() if on_host else case.inputs).items():
        request.set_tensor(name, ferrule.Tensor.from_dlpack(x))
    return lambda: request.infer()[0]


def with_torch(case: Case, compiles: bool) -> Run:
    def prepared(x: Any) -> Any:
        return (x.half() if case.precision == "f16" else x).to(memory_format=torch.channels_last)

    module = prepared(copy.deepcopy(case.module))
    inputs = [prepared(x) if x.ndim == 4 else x for x in case.inputs.values()]
    if compiles:
        module = torch.compile(module, mode="reduce-overhead", dynamic=False)

    def run() -> torch.Tensor:
        torch.compiler.cudagraph_mark_step_begin()
        output = module(*inputs)
        torch.cuda.synchronize()
        return output

    return run


def with_onnxruntime(case: Case, provider: str) -> Run:
    model: Path | bytes = case.path
    is_half = case.precision == "f16"
    options = {"trt_fp16_enable": is_half}
    if provider == "CUDAExecutionProvider":
        options = {"use_tf32": False, "enable_cuda_graph": True}
        if is_half:
            from onnxruntime.transformers.float16 import convert_float_to_float16

            model = convert_float_to_float16(str(case.path), keep_io_types=True).SerializeToString()
    session = onnxruntime.InferenceSession(model, providers=[(provider, options)])
    if provider not in session.get_providers():
        raise RuntimeError("the provider does not load")
    output = case.module(*case.inputs.values())
    output.zero_()
    binding = session.io_binding()
    for name, x in case.inputs.items():
        binding.bind_input(name, "cuda", 0, x.cpu().numpy().dtype, x.shape, x.data_ptr())
    binding.bind_output("output", "cuda", 0, np.float32, output.shape, output.data_ptr())
    torch.cuda.synchronize()

    def run() -> torch.Tensor:
        session.run_with_iobinding(binding)
        return output

    return run


CONTENDERS: dict[str, Callable[[Case], Run]] = {
    OURS: partial(with_ferrule, driver="cuda", on_host=False),
    "Ferrule, CUDA, from the host": partial(with_ferrule, driver="cuda", on_host=True),
    "Ferrule, OpenCL, from the host": partial(with_ferrule, driver="opencl", on_host=True),
    "torch.compile": partial(with_torch, compiles=True),
    "PyTorch": partial(with_torch, compiles=False),
    **{
        f"ONNX Runtime, {name}": partial(with_onnxruntime, provider=f"{name}ExecutionProvider")
        for name in ("CUDA", "Tensorrt")
        if f"{name}ExecutionProvider" in onnxruntime.get_available_providers()
    },
}


def race(case: Case) -> bool:
    """Prints each contender's time and error, and tells whether Ferrule's results are right."""
    expected = case.module(*case.inputs.values()).cpu()
    runs, errors = {}, {}
    for name, prepare in CONTENDERS.items():
        try:
            run = prepare(case)
            for _ in range(3):  # which compile and capture, so that the next is as the timed ones
                run()
            gap = torch.from_dlpack(run()).float().cpu() - expected
        except Exception as error:  # a machine may lack a driver, or a peer the model
            print(f"  {name:32} did not run: {error}", flush=True)
            continue
        runs[name], errors[name] = run, float(gap.abs().max() / expected.abs().max())

    rounds = [{name: seconds_per_call(runs[name], SECONDS) for name in runs} for _ in range(ROUNDS)]
    times = {name: [1e3 * each[name] for each in rounds] for name in runs}
    medians = {name: statistics.median(readings) for name, readings in times.items()}
    for name, readings in times.items():
        spread = f"({min(readings):.3f} to {max(readings):.3f})"
        print(f"  {name:32} {medians[name]:8.3f} ms {spread:22} error {errors[name]:.0e}")
    ours = [name for name in runs if name.startswith("Ferrule")]
    fastest_peer = min((medians[name] for name in runs if name not in ours), default=math.nan)
    ratio = fastest_peer / medians.get(OURS, math.nan)
    print(f"  The fastest peer's time over Ferrule's: {ratio:.2f}", flush=True)
    tolerance = max(TOLERANCES[case.precision], 2 * errors.get("PyTorch", 0))
    return OURS in ours and all(errors[name] <= tolerance for name in ours)


def print_throughput(case: Case) -> None:
    os.environ["FERRULE_GPU_DRIVER"] = "cuda"
    for device in ("GPU", "MULTI:GPU,CPU"):
        queue = ferrule.AsyncInferQueue(case.compiled(device, PERFORMANCE_HINT="THROUGHPUT"))
        start = partial(queue.start_async, case.on_host(), share_inputs=True)
        rates = [1 / seconds_per_job(queue, start, 3 * SECONDS) for _ in range(1 + ROUNDS)][1:]
        spread = f"({min(rates):.0f} to {max(rates):.0f})"
        print(f"  {device:32} {statistics.median(rates):8.0f} a second {spread}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("precision", choices=TOLERANCES)
    options = parser.parse_args()
    os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    torch.manual_seed(0)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")

    make_module, make_inputs = MODELS[options.model]
    module = make_module().eval()
    are_right = []
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        path = Path(folder, "model.onnx")
        examples = [Input(name, x, {0: "batch"}) for name, x in make_inputs(2).items()]
        export(module, examples, ["output"], path)
        module.cuda()
        for batch in BATCHES:
            print(f"{options.model} in {options.precision}, batch {batch}", flush=True)
            inputs = {name: x.cuda() for name, x in make_inputs(batch).items()}
            case = Case(module, path, options.precision, inputs)
            are_right.append(race(case))
            if batch == 1 and are_right[-1]:
                print_throughput(case)
    return 0 if all(are_right) else 1


if __name__ == "__main__":
    sys.exit(main())
