#!/usr/bin/env bash
# Cross-compiles the engine for x86-64 Windows, and runs tests under Wine on conda-forge's Windows Python.
# Needs Debian's gcc-mingw-w64-x86-64 and wine, and micromamba. All else goes into build/windows.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$PWD/build/windows root=$PWD/build/windows/python
site=$root/Lib/site-packages

if [ ! -e "$work/ready" ]; then
    # Later versions ask WMI about the system, which Wine 8 cannot answer.
    micromamba create -q -y -p "$root" --platform win-64 -c conda-forge python=3.11
    # pip reads markers for this machine, so what only Windows needs is named here.
    .venv/bin/pip install -q --upgrade --target "$site" --python-version 3.11 --only-binary :all: --platform win_amd64 \
        backports.zstd colorama hypothesis isal numpy portalocker pytest requests tiktoken==0.14.0 \
        "tokenizers==0.23.*" tqdm
    touch "$work/ready"
fi

if [ ! -e "$work/_core.pyd" ] || [ -n "$(find fastbpe/_core.pyx fastbpe/{engine,include} -newer "$work/_core.pyd")" ]; then
    .venv/bin/cython fastbpe/_core.pyx -o "$work/core.c"
    # Windows aligns the stack to only 16 bytes, which GCC overlooks for AVX2.
    x86_64-w64-mingw32-gcc -shared -static-libgcc -O3 -fwrapv -fno-strict-aliasing -Wa,-muse-unaligned-vector-move \
        -DNDEBUG -DMS_WIN64= -Ifastbpe/include -I"$root/include" "$work/core.c" "$root/python311.dll" -o "$work/_core.pyd"
fi
# The references are written in Rust, which gets random bytes from a library that Wine 8 lacks.
x86_64-w64-mingw32-gcc -shared -x c - -ladvapi32 -o "$root/bcryptprimitives.dll" <<'END'
unsigned char SystemFunction036(void *, unsigned long);
__declspec(dllexport) int ProcessPrng(void *to, unsigned long long size) { return SystemFunction036(to, size); }
END
rm -rf "$site/fastbpe"
cp -r fastbpe "$site/"
rm -f "$site"/fastbpe/*.so
cp "$work/_core.pyd" "$site/fastbpe/"

# The tests' downloads are made first, so that Wine needs no network.
cd tests
../.venv/bin/python -c 'import resources; resources.use_offline_vocabularies(); resources.wheel("django")'
# Python under Wine needs a pipe for each standard stream, and NumPy needs the real C runtime that conda-forge brings.
true | WINEPREFIX=$work/wine WINEDEBUG=-all WINEDLLOVERRIDES="winedbg.exe=d;ucrtbase=n,b" WINEPATH="Z:$root/Library/bin" \
    wine "$root/python.exe" -m pytest -q -p no:cacheprovider "$@" 2>&1 | cat
