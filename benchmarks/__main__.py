"""Run every comparison of speed and memory: python -m benchmarks [--cases FOLDER].

R fairml takes part if Rscript has it. The cases that it is timed on one by one come from
``--cases``: see against_r.py. The benchmarks of coverage and of large data are run on their own.
"""

import argparse
import os
import shutil
import subprocess
import sys


def has_fairml(rscript: str) -> bool:
    """Whether this program exists and can load fairml."""
    command = [rscript, "-e", "library(fairml)"]
    return bool(shutil.which(rscript)) and not subprocess.call(command, stderr=subprocess.DEVNULL)


def main() -> int:
    """Run each in a process of its own, so that none inherits another's memory or imports."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", default=os.environ.get("RSCRIPT", "Rscript"))
    parser.add_argument("--cases", help="a folder with tasks.json, expected.json and tables/")
    options = parser.parse_args()
    with_r = ["--rscript", options.rscript] if has_fairml(options.rscript) else []
    jobs = [["peers"], ["wide_work"], ["fits"], ["facil", "exact"], ["path", *with_r]]
    if with_r and options.cases:
        jobs.append(["against_r", options.cases, *with_r])
    else:
        print("Single fits are not timed against R:", "no --cases." if with_r else "no fairml.")
    failed = False
    for name, *arguments in jobs:
        print(f"\n## {name}", flush=True)
        failed |= bool(subprocess.call([sys.executable, "-m", f"benchmarks.{name}", *arguments]))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
