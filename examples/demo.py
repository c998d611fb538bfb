"""Encodes and decodes a sentence, then Python's own library. Needs no network."""

import sysconfig
import time
from pathlib import Path

import fastbpe

enc = fastbpe.get_encoding("gpt2")
ids = enc.encode("How many r's are in strawberry?")
print("ids:    ", ids)
print("tokens: ", [enc.decode([token]) for token in ids])
print("decoded:", enc.decode(ids))

files = [path.read_text("utf-8") for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))]
megabytes = sum(len(text.encode()) for text in files) / 1e6
enc.encode_batch_to_numpy([])  # imports NumPy
start = time.perf_counter()
batch = enc.encode_batch_to_numpy(files)
seconds = time.perf_counter() - start
print(f"\n{len(files)} files of Python's library, {megabytes:.1f} MB: {len(batch.ids):,} ids in {seconds * 1e3:.0f} ms")
if enc.decode_batch(batch) != files:
    raise SystemExit("Decoding did not give the files back.")
print("Decoding gives every file back.")
