"""``python -m siglearn``."""

from siglearn.cli import main

if __name__ == "__main__":
    main()
