import sys

from mir_cli.main import main

if __name__ == "__main__":
    sys.exit(main())
