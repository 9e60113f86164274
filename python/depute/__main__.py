"""`python -m depute` is the `depute` command."""

from depute._command import main

if __name__ == "__main__":
    raise SystemExit(main())
