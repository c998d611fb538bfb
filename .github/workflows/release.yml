# Builds the sdist and the wheels for a version tag, as artifacts. Uploading them is left to a maintainer.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  sources:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v6
        with:
          name: sdist
          path: dist/*.tar.gz
      # The runner is new and has no cache, so these come from their publisher. Their SHA-256 is checked.
      - run: |
          pip install dist/*.tar.gz
          fastbpe fetch cl100k_base o200k_base --dir vocabularies
      - uses: actions/upload-artifact@v6
        with:
          name: vocabularies
          path: vocabularies/*.tiktoken
          if-no-files-found: error

  wheels:
    needs: sources
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - uses: actions/download-artifact@v7
        with:
          name: vocabularies
          path: fastbpe/data
      - run: pipx run --spec "cibuildwheel==4.*" cibuildwheel
      - uses: actions/upload-artifact@v6
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse/*.whl
