from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

core = Extension(
    "fastbpe._core",
    ["fastbpe/_core.pyx"],
    include_dirs=["fastbpe/include"],
    depends=[str(path) for path in sorted(Path("fastbpe/include").glob("*.h"))],
    # Batches reuse one array for keys and then values, which strict aliasing would forbid.
    # And Cython miscompiles an `and` of an integer and a bint, which shows only as that cast.
    extra_compile_args=["-O3", "-fno-strict-aliasing", "-Werror=int-to-pointer-cast", "-Wno-sign-compare", "-pthread"],
    extra_link_args=["-pthread"],
)

setup(ext_modules=cythonize([core], build_dir="build"))
