"""Time ``pyfairml --help`` against ``import pandas``: python -m benchmarks.startup."""

import subprocess
import sys
import time

COMMANDS = {
    "import pandas": ["-c", "import pandas"],
    "python alone": ["-c", "pass"],
    "pyfairml --help": ["-m", "pyfairml", "--help"],
    "pyfairml predict --help": ["-m", "pyfairml", "predict", "--help"],
    "pyfairml fit --help": ["-m", "pyfairml", "fit", "--help"],
}


def seconds(arguments: list[str]) -> float:
    """The time of one new process, from its start to its end."""
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main() -> None:
    """Print the least of seven runs of each, taken in turns."""
    rounds = [[seconds(arguments) for arguments in COMMANDS.values()] for _ in range(7)]
    least = [min(times) for times in zip(*rounds, strict=True)]
    for name, taken in zip(COMMANDS, least, strict=True):
        print(f"{name:26}{taken:.3f} s {taken / least[0]:6.2f}")


if __name__ == "__main__":
    main()
