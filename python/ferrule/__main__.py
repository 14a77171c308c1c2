"""Starts the `ferrule` command, a C++ program that sits beside the library it loads."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from ferrule import _bindings


def main() -> NoReturn:
    # Python ignores SIGPIPE, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(Path(_bindings.__file__).parent / "bin" / "ferrule", ["ferrule", *sys.argv[1:]])


if __name__ == "__main__":
    main()
