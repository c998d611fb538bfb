import sys

from fastbpe.cli import main

sys.exit(main())
