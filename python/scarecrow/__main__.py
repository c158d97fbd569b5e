"""`python -m scarecrow` is the `scarecrow` command."""

from scarecrow.cli import run

if __name__ == "__main__":
    run()
