"""Replaces the interpreter with the `ferrule` command.

It is apart from the package, whose import of NumPy would take a tenth of a second.
"""

import os
import signal
import sys
from typing import NoReturn

COMMAND = __file__.rsplit("/", 2)[0] + "/ferrule/bin/ferrule"


def main() -> NoReturn:
    # Python ignores SIGPIPE, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(COMMAND, ["ferrule", *sys.argv[1:]])
