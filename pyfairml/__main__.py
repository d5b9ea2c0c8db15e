"""``python -m pyfairml``."""

import sys

from pyfairml.cli import main

if __name__ == "__main__":
    sys.exit(main())
