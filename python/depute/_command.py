"""The `depute` command, which is inside the extension."""

import signal
import sys

from depute import _core


def main() -> int:
    # The command listens for signals itself. Python's handler would raise once it had returned.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _core.main(["depute", *sys.argv[1:]])
