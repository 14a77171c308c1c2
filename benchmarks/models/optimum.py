"""Models exported by Optimum, which needs an older transformers and so its own environment."""

import shutil
import subprocess
import sysconfig
import venv
from functools import partial
from pathlib import Path

from benchmarks.cache import cached


def seq2seq(source: str, path: Path) -> None:
    """`source` is a Hugging Face repository, a slash, and the name of one exported file."""
    repository, file = source.rsplit("/", maxsplit=1)
    folder = cached(f"optimum/{repository}", partial(_export, repository))
    shutil.copyfile(folder / file, path)


def _export(repository: str, folder: Path) -> None:
    environment = folder.with_name("environment")
    venv.create(environment, symlinks=True)
    # It sees this environment's packages after its own, which saves installing PyTorch again.
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "outer.pth").write_text(sysconfig.get_path("purelib"))
    module = [str(environment / "bin/python"), "-m"]
    subprocess.run([*module, "pip", "install", "--quiet", "optimum-onnx"], check=True)
    task = ["--task", "text2text-generation-with-past"]
    subprocess.run(
        [*module, "optimum.exporters.onnx", "--model", repository, *task, str(folder)], check=True
    )
