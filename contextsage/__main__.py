"""`python -m contextsage`."""

import sys

from contextsage.cli import main

if __name__ == "__main__":
    sys.exit(main())
