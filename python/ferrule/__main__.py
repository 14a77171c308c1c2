"""Replaces the interpreter with the `ferrule` command."""

import os
import signal
import sys
from typing import NoReturn

from ferrule._command import COMMAND


def main() -> NoReturn:
    # Python ignores SIGPIPE, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(COMMAND, ["ferrule", *sys.argv[1:]])


if __name__ == "__main__":
    main()
