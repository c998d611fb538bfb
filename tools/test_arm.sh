#!/usr/bin/env bash
# Cross-compiles the engine for 64-bit Arm, and runs its tests under qemu-user on Debian's own Arm Python.
# Needs Debian's gcc-aarch64-linux-gnu and qemu-user. All else goes into build/arm.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$PWD/build/arm root=$PWD/build/arm/root

if [ ! -e "$work/ready" ]; then
    mkdir -p "$work"/{lists,archives}/partial "$root"
    touch "$work/status"
    apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
        -o Dir::State="$work" -o Dir::State::status="$work/status" -o Dir::Cache="$work" -o APT::Update::Post-Invoke=)
    "${apt[@]}" update
    "${apt[@]}" install -y --download-only --no-install-recommends python3 libpython3-dev libstdc++6
    for package in "$work"/archives/*.deb; do dpkg-deb -x "$package" "$root"; done
fi
# Graviton 2's core. The default has SVE, whose emulation is very slow.
python=(qemu-aarch64 -cpu neoverse-n1 -L "$root" "$root/usr/bin/python3")
version=$("${python[@]}" -c 'import sysconfig; print(sysconfig.get_python_version())')
if [ ! -e "$work/ready" ]; then
    .venv/bin/pip install -q --upgrade --target "$work/site" --python-version "$version" --only-binary :all: \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
        gguf hypothesis numpy protobuf pytest requests sentencepiece tiktoken==0.14.0 "tokenizers==0.23.*"
    touch "$work/ready"
fi

rm -rf "$work/site/fastbpe"
cp -r fastbpe "$work/site/"
rm -f "$work"/site/fastbpe/*.so
.venv/bin/cython fastbpe/_core.pyx -o "$work/core.c"
aarch64-linux-gnu-gcc -shared -fPIC -O3 -fwrapv -fno-strict-aliasing -pthread -DNDEBUG -Ifastbpe/include \
    -I"$root/usr/include/python$version" -idirafter "$root/usr/include" "$work/core.c" -o "$work/site/fastbpe/_core.so"

# The emulated Python cannot start another, so the tests' downloads are made first.
cd tests
../.venv/bin/python -c 'import resources; resources.use_offline_vocabularies(); resources.wheel("django")'
PYTHONPATH=$work/site "${python[@]}" -m pytest -q -p no:cacheprovider "$@"
