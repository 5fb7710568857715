"""`python -m tnvm` is the `tnvm` command."""

import sys

from tnvm.cli import main

if __name__ == "__main__":
    sys.exit(main())
