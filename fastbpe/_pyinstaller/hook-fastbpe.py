"""What PyInstaller cannot see by itself: the data files, and the modules that are imported late."""

from PyInstaller.utils.hooks import collect_data_files, collect_submodules

datas = collect_data_files("fastbpe", subdir="data")
hiddenimports = [
    *collect_submodules("fastbpe", lambda name: not name.startswith(("fastbpe._pyinstaller", "fastbpe._startup"))),
    "backports.zstd", "bz2", "compression.zstd", "isal.isal_zlib", "lzma", "zlib",
]  # fmt: skip
warn_on_missing_hiddenimports = False  # those depend on the platform
# Each is very large. An application that needs one imports it itself, and then gets it.
excludedimports = ["matplotlib", "ray", "tokenizers", "transformers"]
