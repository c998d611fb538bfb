"""Prints the requirements of one of the installed project's extras."""

import sys
from importlib.metadata import requires

for requirement in requires("fastbpe-encoder") or []:
    if requirement.endswith(f'extra == "{sys.argv[1]}"'):
        print(requirement.partition(";")[0])
