import sys

from pyrf_structure.cli import main

if __name__ == "__main__":
    sys.exit(main())
