"""`seamgate`, with a wall clock that the driver sets through the file named first."""

import mmap
import signal
import sys
import time
from pathlib import Path


def main():
    with Path(sys.argv.pop(1)).open("rb") as file:
        offset = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)).cast("d")
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # Under nohup it would never reload.
    true_time = time.time
    time.time = lambda: true_time() + offset[0]

    from seamgate.cli.main import main
    from seamgate.service import maintenance
    from seamgate.spool import releases

    # Sessions here are short. With small steps their releases are long, and kills land inside them.
    releases._STEP = 100
    maintenance._LONGEST_ROUND = 0.5  # So that a short life has its scrub.
    main()


if __name__ == "__main__":
    main()
