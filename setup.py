import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

# FASTBPE_SANITIZE chooses one; see docs/contributing.md.
SANITIZERS = {"address": "address,undefined", "thread": "thread", "fuzz": "address,undefined,fuzzer-no-link"}

# Batches reuse one array for keys and then values, which strict aliasing would forbid.
# And Cython miscompiles an `and` of an integer and a bint, which shows only as that cast.
flags = [
    "-O3",
    "-g0",
    "-fno-strict-aliasing",
    "-Werror=int-to-pointer-cast",
    "-Wno-sign-compare",
    "-Wno-unused-function",
]
link_flags = ["-pthread"]
if sys.platform == "win32":  # MSVC assumes no strict aliasing
    flags, link_flags = ["/O2", "/std:c11", "/utf-8", "/wd4018", "/wd4146", "/wd4244", "/wd4267"], []
if sanitizer := os.environ.get("FASTBPE_SANITIZE", ""):
    if sanitizer not in SANITIZERS:
        sys.exit(f"FASTBPE_SANITIZE is {sanitizer!r}. Unset it, or use one of: {', '.join(SANITIZERS)}.")
    link_flags += [f"-fsanitize={SANITIZERS[sanitizer]}", "-fno-sanitize-recover=all"]
    flags += ["-O1", "-g1", "-fno-omit-frame-pointer", f'-DFB_SANITIZER="{sanitizer}"']
build = f"build/{sanitizer}".rstrip("/")  # apart, so that no kind of build is taken for another

core = Extension(
    "fastbpe._core",
    ["fastbpe/_core.pyx"],
    include_dirs=["fastbpe/include"],
    depends=[str(path) for path in sorted(Path("fastbpe/include").rglob("*.h"))],
    extra_compile_args=flags + link_flags,
    extra_link_args=link_flags,
)

setup(ext_modules=cythonize([core], build_dir=build), options={"build": {"build_base": build}})
