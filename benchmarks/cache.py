"""Files that are made once and kept outside the repository."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ferrule"


def cached(name: str, write: Callable[[Path], object]) -> Path:
    """The cached file `name`, made by `write` if absent. An interrupted write leaves no file."""
    path = FOLDER / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            draft = Path(scratch) / path.name
            write(draft)
            draft.replace(path)
    return path
