"""One shuffle or copy of token files, in a process of its own: mixing_sample.py LIBRARY SOURCE OUTPUT"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable

from sample import megabytes


def fastbpe() -> Callable[[str, str], object]:
    import fastbpe.corpus

    return fastbpe.corpus.mix


def cp() -> Callable[[str, str], object]:
    return lambda source, output: subprocess.run(["cp", "-r", "--reflink=never", source, output], check=True)


def datatrove() -> Callable[[str, str], object]:
    from datatrove.pipeline.tokens.merger import DocumentTokenizerMerger

    return lambda source, output: DocumentTokenizerMerger(source, output, "all", seed=0, progress=False).run()


if __name__ == "__main__":
    run = {"fastbpe": fastbpe, "cp": cp, "datatrove": datatrove}[sys.argv[1]]()
    start = time.perf_counter()
    run(*sys.argv[2:])
    os.sync()
    print(json.dumps({"seconds": time.perf_counter() - start, "megabytes": megabytes("VmHWM")}))
