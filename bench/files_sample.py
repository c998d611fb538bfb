"""One run from JSONL to token files, in a process of its own: files_sample.py LIBRARY OUTPUT INPUT..."""

from __future__ import annotations

import json
import sys
import time
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
from libraries import FILES
from sample import megabytes

ENCODING = "o200k_base"


def fastbpe() -> Callable[[list[str], Path], object]:
    import portalocker  # noqa: F401  fastbpe would import it in the timed call

    import fastbpe.corpus

    enc = fastbpe.get_encoding(ENCODING)
    # gigatoken adds no end-of-text token.
    return lambda inputs, output: fastbpe.corpus.tokenize(inputs, output, enc, eos=None)


def gigatoken() -> Callable[[list[str], Path], object]:
    import awkward  # noqa: F401  gigatoken would import it in the timed call
    import gigatoken

    enc = gigatoken.Tokenizer.from_tiktoken(FILES / f"{ENCODING}.tiktoken")

    def write(inputs: list[str], output: Path) -> None:
        layout = enc.encode_files(gigatoken.JsonlFileSource(inputs)).layout
        output.mkdir()
        np.save(output / "all.ids.npy", layout.content.data)
        np.save(output / "all.offsets.npy", layout.offsets.data)

    return write


if __name__ == "__main__":
    run, folder = {"fastbpe": fastbpe, "gigatoken": gigatoken}[sys.argv[1]](), Path(sys.argv[2])
    start = time.perf_counter()
    run(sys.argv[3:], folder)
    result = {"seconds": time.perf_counter() - start, "megabytes": megabytes("VmHWM"), "checksum": 0}
    for path in sorted(folder.glob("*.ids.npy")):
        result["checksum"] = zlib.crc32(np.load(path, mmap_mode="r"), result["checksum"])
    print(json.dumps(result))
