"""`python -m regionmatch`."""

from regionmatch.cli import main

main()
