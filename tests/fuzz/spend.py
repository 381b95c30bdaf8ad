"""spend.py SECONDS FUZZER [ARGUMENT...]: fuzzes for that much CPU time, however busy the host."""

import math
import os
import subprocess
import sys


def spent():
    times = os.times()
    return times.children_user + times.children_system


def main(seconds, fuzzer, *arguments):
    # libFuzzer goes by the clock. Each further round starts from the corpus of the last.
    while (left := float(seconds) - spent()) > 0:
        if subprocess.call([fuzzer, f"-max_total_time={math.ceil(left)}", *arguments]):
            sys.exit(f"{fuzzer} has found a fault")
    print(f"{fuzzer}: no fault in {spent():.0f} s of CPU time")


if __name__ == "__main__":
    main(*sys.argv[1:])
