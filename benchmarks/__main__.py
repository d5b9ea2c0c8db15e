"""Measure speed and memory: python -m benchmarks.

Those that use R fairml's data sets download them once. The benchmarks of coverage, of rate_logit
and of large data take longer, and are run on their own.
"""

import subprocess
import sys

JOBS = (
    "fits large path",
    "errors",
    "audit",
    "facil defaults exact",
    "families",
    "startup",
    "large_data --traffic binomial",
    "read_files",
    "peers",
    "wide_work",
    "against_r",
)


def main() -> int:
    """Run each in a process of its own, so that none inherits another's memory or imports."""
    failed = False
    for job in JOBS:
        print(f"\n## {job}", flush=True)
        failed |= bool(subprocess.call([sys.executable, "-m", *f"benchmarks.{job}".split()]))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
