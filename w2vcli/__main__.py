"""`python -m w2vcli` is `w2v`."""

from w2vcli.cli import main

main()
