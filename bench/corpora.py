"""Builds the benchmark corpora, as JSONL, from Debian's packages. Needs apt-get and dpkg-deb."""

from __future__ import annotations

import gzip
import html
import json
import random
import re
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

FOLDER = Path(__file__).resolve().parent.parent / ".data" / "corpora"
MAX_BYTES = 32_000_000
MAX_DOCUMENT_LINES = 400

# Corpus: (what a line must hold to be kept, {package name pattern: file name pattern}).
SOURCES = {
    "english": (
        r"",
        {
            r"linux-doc-[0-9.]+": r"_sources/(?!translations).*\.txt$",
            r"python3\.[0-9]+-doc": r"_sources/.*\.txt$",
            r"dict-gcide": r"\.dict\.dz$",
        },
    ),
    "code": (
        r"",
        {
            r"golang-[0-9.]+-src": r"/src/(?!cmd|.*(/z|testdata|tables)).*\.go$",
            r"libpython3\.[0-9]+-(stdlib|testsuite)": r"\.py$",
            r"libstdc\+\+-[0-9]+-dev": r"/include/",
            r"linux-libc-dev": r"\.h$",
        },
    ),
    "alphabets": (
        r"[\u00c0-\u1eff]",
        {
            r"libreoffice-help-(ru|el|hi|de|fr|pl|cs|tr|vi)": r"\.html$",
            r"debian-handbook": r"/(ar-MA|fa-IR|ru-RU|el-GR)/.*\.html$",
            r"manpages-(ru|uk)": r"/man[1-8]/",
        },
    ),
    "cjk": (
        r"[\u3040-\u9fff\uac00-\ud7af]",
        {
            r"libreoffice-help-(ja|ko|zh-cn|zh-tw)": r"\.html$",
            r"debian-handbook": r"/(ja-JP|ko-KR|zh-CN|zh-TW)/.*\.html$",
            r"manpages-(zh|ja|ja-dev)": r"/man[1-8]/",
            r"linux-doc-[0-9.]+": r"_sources/translations/.*\.txt$",
        },
    ),
}
SMALL_SOURCES = {
    "minified": (
        r".{500}",
        {r"libjs-(jquery|jquery-ui|bootstrap5|d3|three|katex|leaflet|vue|lodash|moment|angularjs)": r"\.min\.js$"},
    ),
}


def package_files(package_pattern: str, file_pattern: str) -> Iterator[tuple[str, bytes]]:
    search = ["apt-cache", "search", "--names-only", f"^{package_pattern}$"]
    found = [line.split()[0] for line in subprocess.check_output(search, text=True).splitlines()]
    packages = sorted(name for name in found if re.fullmatch(package_pattern, name))
    if not packages:
        sys.exit(f"apt knows no package like {package_pattern}. Run `apt-get update` first.")
    for package in packages:
        with tempfile.TemporaryDirectory() as folder:
            download = subprocess.run(["apt-get", "download", package], cwd=folder, capture_output=True, text=True)
            if download.returncode:
                sys.exit(f"{download.stderr}Could not download {package}. Run `apt-get update` first.")
            unpack = ["dpkg-deb", "--fsys-tarfile", str(next(Path(folder).glob("*.deb")))]
            with (
                subprocess.Popen(unpack, stdout=subprocess.PIPE) as process,
                tarfile.open(fileobj=process.stdout, mode="r|") as archive,
            ):
                for member in archive:
                    if member.isfile() and re.search(file_pattern, member.name):
                        file = archive.extractfile(member)
                        assert file is not None
                        yield member.name, file.read()


def plain_text(name: str, data: bytes) -> str:
    if name.endswith((".gz", ".dz")):
        data = gzip.decompress(data)
    text = data.decode("utf-8", "ignore")
    if name.endswith(".html"):
        text = re.sub(r"(?s)<(script|style).*?</\1>", "", text)
        text = html.unescape(re.sub(r"<[^>]*>", "", text))
        return "\n".join(line.strip() for line in text.splitlines())
    if "/man/" in name:
        return re.sub(r"(?m)^\.\S* ?|\\f[A-Z]|\\&|\\(?=-)", "", text)
    return text


def documents(corpus: str) -> Iterator[str]:
    wanted, packages = (SOURCES | SMALL_SOURCES)[corpus]
    keep = re.compile(wanted).search
    seen: set[str] = set()
    for package_pattern, file_pattern in packages.items():
        for name, data in package_files(package_pattern, file_pattern):
            lines = []
            for line in plain_text(name, data).splitlines():
                if line not in seen and keep(line):
                    seen.add(line)
                    lines.append(line + "\n")
            for start in range(0, len(lines), MAX_DOCUMENT_LINES):
                yield "".join(lines[start : start + MAX_DOCUMENT_LINES])


def build(corpus: str) -> Path:
    """Returns the corpus's file, building it on first use."""
    path = FOLDER / f"{corpus}.jsonl"
    if not path.exists():
        texts = list(documents(corpus))
        random.Random(0).shuffle(texts)
        size, records = 0, []
        for text in texts:
            if size >= MAX_BYTES:
                break
            size += len(text.encode())
            records.append(json.dumps({"text": text}, ensure_ascii=False) + "\n")
        FOLDER.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".tmp").write_text("".join(records), encoding="utf-8")
        path.with_suffix(".tmp").rename(path)
        print(f"{corpus}: {len(records):,} documents, {size / 1e6:.1f} MB", file=sys.stderr)
    return path


def read(path: Path) -> list[str]:
    with path.open(encoding="utf-8-sig") as file:
        return [json.loads(line)["text"] for line in file if line.strip()]


if __name__ == "__main__":
    for corpus_name in SOURCES:
        print(build(corpus_name))
