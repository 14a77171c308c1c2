"""Runs RapidOCR and Ultralytics on OpenVINO, and again with Ferrule standing in for it.

    pip install rapidocr ultralytics
    python -m benchmarks.applications

Each run has a process of its own, and none uses the network.
"""

import json
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

LINES = ("The quick brown fox", "jumps over 13 lazy dogs.", "Invoice 2048: 97.50 EUR")
YOLOS = ("yolo11n", "yolov8n-seg")
# Of the largest number in each array.
TOLERANCE = 1e-3

Findings = dict[str, Any]


def export_yolos(folder: Path) -> Findings:
    """With seeded weights, and batch norms fitted to a photograph so that its content matters."""
    import openvino
    import torch
    from ultralytics import ASSETS, YOLO

    Image.open(ASSETS / "bus.jpg").resize((320, 320)).save(folder / "photo.png")
    photo = np.array(Image.open(folder / "photo.png"))
    pixels = torch.from_numpy(photo).permute(2, 0, 1)[None].contiguous() / 255
    for name in YOLOS:
        torch.manual_seed(0)
        yolo = YOLO(f"{name}.yaml")
        for layer in yolo.model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
        with torch.no_grad():
            yolo.model.train()(pixels)
        # Ultralytics' own exporter needs torch.jit.trace, which torch no longer has.
        network = yolo.model.eval()
        network.model[-1].export, network.model[-1].format = True, "openvino"
        torch.onnx.export(network, (pixels,), folder / f"{name}.onnx", input_names=["images"])
        target = folder / f"{name}_openvino_model"
        openvino.save_model(openvino.convert_model(folder / f"{name}.onnx"), target / f"{name}.xml")
        notes = {"task": yolo.task, "stride": 32, "batch": 1, "imgsz": [320, 320]}
        (target / "metadata.yaml").write_text(json.dumps(notes | {"names": yolo.names}))
    return {}


def detect(folder: Path) -> Findings:
    import openvino
    from ultralytics import YOLO

    # Ultralytics has no setting for it, and OpenVINO's default may be bf16.
    compile_model = openvino.Core.compile_model
    if "ferrule" not in openvino.__version__:
        openvino.Core.compile_model = lambda core, model, device_name, config: compile_model(
            core, model, device_name, config | {"INFERENCE_PRECISION_HINT": "f32"}
        )
    findings = {}
    for name in YOLOS:
        yolo = YOLO(folder / f"{name}_openvino_model")
        (result,) = yolo(folder / "photo.png", imgsz=320, conf=1e-4, max_det=20, device="cpu")
        findings[f"{name} classes"] = result.boxes.cls.int().tolist()
        findings[f"{name} boxes"] = result.boxes.xyxy.numpy()
        findings[f"{name} scores"] = result.boxes.conf.numpy()
        if result.masks is not None:
            findings[f"{name} mask areas"] = result.masks.data.sum((1, 2)).numpy().astype(float)
    return findings


def read_text(_folder: Path) -> Findings:
    import rapidocr

    page = Image.new("RGB", (640, 240), "white")
    ImageDraw.Draw(page).text(
        (20, 20), "\n".join(LINES), "black", ImageFont.load_default(40), spacing=28
    )
    # The package's own models, which it would otherwise download again for this engine.
    models = Path(rapidocr.__file__).parent / "models"
    settings: dict[str, object] = {}
    for part in ("Det", "Cls", "Rec"):
        settings[f"{part}.engine_type"] = rapidocr.EngineType.OPENVINO
        settings[f"{part}.model_path"] = str(next(models.glob(f"*_{part.lower()}_*.onnx")))
    result = rapidocr.RapidOCR(params=settings)(page)
    if result.txts != LINES:
        raise SystemExit(f"RapidOCR read {result.txts}")
    return {"text": result.txts, "boxes": result.boxes, "scores": np.array(result.scores)}


def in_own_process(job: str, runtime: str, folder: str) -> Findings:
    offline = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_CONFIG_DIR": folder}
    command = [sys.executable, "-m", __spec__.name, job, runtime, folder]
    process = subprocess.run(command, env=os.environ | offline, capture_output=True, text=True)
    if process.returncode != 0:
        raise SystemExit(f"{job} failed on {runtime}:\n{process.stdout}{process.stderr}")
    findings: Findings = pickle.loads(Path(folder, "findings.pickle").read_bytes())
    return findings


def work(job: str, runtime: str, folder: str) -> None:
    if runtime == "Ferrule":
        import ferrule

        ferrule.stand_in_for_openvino()
    findings = globals()[job](Path(folder))
    Path(folder, "findings.pickle").write_bytes(pickle.dumps(findings))


def difference(ours: Any, theirs: Any) -> float:
    if len(theirs) == 0 or np.shape(ours) != np.shape(theirs):
        return np.inf
    if not isinstance(theirs, np.ndarray):
        return 0 if ours == theirs else np.inf
    return float(np.abs(ours - theirs).max() / np.abs(theirs).max())


def main() -> int:
    differences = []
    with tempfile.TemporaryDirectory() as folder:
        in_own_process("export_yolos", "OpenVINO", folder)
        for title, job in (("RapidOCR", "read_text"), ("Ultralytics", "detect")):
            ours, theirs = (in_own_process(job, name, folder) for name in ("Ferrule", "OpenVINO"))
            for key, expected in theirs.items():
                differences.append(difference(ours[key], expected))
                print(f"{title:12} {key:24} {len(expected):3} found, off by {differences[-1]:.0e}")
    return 0 if all(value <= TOLERANCE for value in differences) else 1


if __name__ == "__main__":
    if len(sys.argv) > 1:
        work(*sys.argv[1:])
    else:
        sys.exit(main())
