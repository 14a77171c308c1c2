"""Models whose publishers provide the ONNX file."""

import shutil
from pathlib import Path

from huggingface_hub import hf_hub_download


def download(source: str, path: Path) -> None:
    owner, repository, file = source.split("/", maxsplit=2)
    shutil.copyfile(hf_hub_download(f"{owner}/{repository}", file), path)
