"""The command `twinvox` of a wheel. It lies beside the package, since importing NumPy would delay each run."""

import os
import signal
import sys


def main() -> None:
    program = os.path.join(os.path.dirname(__file__), "twinvox", "bin", "twinvox")
    if not os.path.exists(program):
        sys.stderr.write(
            "twinvox: error: this installation has only the Python package, since ITK or another library was missing "
            "when it was built. For the program, build again with those libraries, as scripts/wheel.sh does\n"
        )
        sys.exit(2)
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, [program, *sys.argv[1:]])
