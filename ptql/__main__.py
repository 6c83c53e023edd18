"""``python -m ptql`` is the ``ptql`` command."""

import sys

from ptql.cli import main

if __name__ == "__main__":
    sys.exit(main())
