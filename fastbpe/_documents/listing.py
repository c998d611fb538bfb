"""From a path, folder, glob or URL to files, in an order that does not depend on the machine."""

from __future__ import annotations

import contextlib
import errno
import glob
import itertools
import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from fastbpe._documents import stores
from fastbpe._documents.names import is_hidden, is_left_by_a_program
from fastbpe._documents.stores.base import Entry, Remote


class Found(NamedTuple):
    path: str
    in_folder: bool  # it was not named, or matched by a glob
    entry: Entry | None = None  # if it is remote


def _is_plain(name: str) -> bool:
    return glob.escape(name) == name


def _with_slashes(path: str) -> str:
    return path.replace(os.sep, "/")


def _by_name(path: str) -> list[bytes]:
    return os.fsencode(_with_slashes(path)).split(b"/")


def _fixed_part(name: str) -> str:
    """Returns the glob up to its first part that has a wildcard."""
    return "/".join(itertools.takewhile(_is_plain, name.split("/")))


def _wildcard_took_leftovers(pattern: str, path: str) -> bool:
    """Tells whether a glob has matched a name such as `_temporary`, without spelling it."""
    spelled = _with_slashes(pattern).split("/")
    return any(is_left_by_a_program(part) and part not in spelled for part in _with_slashes(path).split("/"))


def _walk(folder: str, avoided: tuple[str, ...]) -> Iterator[str]:
    """`avoided` holds the folders above, so that a link cannot lead round in a circle."""
    real = os.path.realpath(folder)
    if real in avoided:
        return
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: os.fsencode(entry.name))
    for entry in entries:
        if is_hidden(entry.name):
            continue
        if entry.is_dir():
            yield from _walk(entry.path, (*avoided, real))
        elif entry.is_file() or not os.path.exists(entry.path):  # a broken link must be reported
            yield entry.path


def _local(name: str, output: str | None) -> Iterator[Found]:
    avoided = () if output is None or stores.is_remote(output) else (os.path.realpath(output),)
    matches = [name]
    if not os.path.lexists(name) and not _is_plain(name):
        inside = tuple(folder + os.sep for folder in avoided)
        matches = [path for path in glob.glob(name, recursive=True) if not os.path.realpath(path).startswith(inside)]
        matches = [path for path in matches if not _wildcard_took_leftovers(name, path)]
        if not matches:
            raise ValueError(f"No file matches {name!r}.")
    for path in sorted(matches, key=_by_name):
        if path != "-" and os.path.isdir(path):
            yield from (Found(found, True) for found in _walk(path, avoided))
        elif not avoided or os.path.realpath(path) not in avoided:
            yield Found(path, False)
        elif path == name:
            raise ValueError(f"{path} is both an input and the output. Choose another name for the output.")


def _matched_depths(pattern: list[str], parts: list[str]) -> set[int]:
    """Returns the numbers of leading parts that the pattern matches, by the rules of `glob.glob`."""
    depths = {0}
    for wanted in pattern:
        if wanted == "**":
            for depth, part in enumerate(parts):
                if depth in depths and not part.startswith("."):
                    depths.add(depth + 1)
        else:
            fits = (fnmatchcase(part, wanted) and (part[:1] != "." or wanted[:1] == ".") for part in parts)
            depths = {depth + 1 for depth, fit in enumerate(fits) if fit and depth in depths}
    return depths


def _named_file(store: Remote, url: str) -> Entry | None:
    """A policy that allows `crawl/*` forbids a question about the key `crawl`, but it allows the listing."""
    with contextlib.suppress(PermissionError):
        return store.stat(url)
    return None


def _remote(store: Remote, url: str, output: str | None) -> Iterator[Found]:
    root = _fixed_part(url)
    if root.count("/") < 2:
        raise ValueError(f"The name of the bucket in {url} cannot be a glob. Name each bucket.")
    if root == url and (entry := _named_file(store, url)) and entry.size:
        yield Found(url, False, entry)
        return
    entries = [entry for entry in store.walk(root) if not entry.url.startswith(f"{output}/")]
    # A name may contain what looks like a wildcard.
    is_literal = any(f"{entry.url}/".startswith(f"{url}/") for entry in entries)
    pattern = [glob.escape(part) if is_literal else part for part in url[len(root) :].split("/")[1:]]
    matches = []  # as on a file system, each matching folder gives its files, so a file may come several times
    for entry in entries:
        parts = entry.url[len(root) + 1 :].split("/")
        for depth in _matched_depths(pattern, parts):
            if not any(map(is_hidden, parts[depth:])) and not _wildcard_took_leftovers(url, entry.url):
                matches.append(((parts[:depth], parts), Found(entry.url, depth < len(parts), entry)))
    found = [one for _, one in sorted(matches, key=lambda match: match[0])]
    if not entries and root == url and (entry := store.stat(url)):
        found = [Found(url, False, entry)]
    elif not entries and root == url:
        raise FileNotFoundError(errno.ENOENT, "There is no such file or folder", url)
    elif not found and root != url:
        raise ValueError(f"No file matches {url!r}.")
    yield from found


def expand(locations: list[str], output: str | None) -> Iterator[list[Found]]:
    """Yields the files of each location. Nothing is taken from `output`, a folder or a file."""
    remotes: dict[str, Remote] = {}  # one for each scheme, which remembers what it has listed
    for location in locations:
        if stores.is_remote(location):
            store = remotes.setdefault(location.partition(":")[0], stores.remote(location))
            found = _remote(store, location, output)
        else:
            found = _local(location, output)
        yield [one for one in found if not output or not _is_output(one, output)]


def _is_output(found: Found, output: str) -> bool:
    return found.in_folder and not found.entry and os.path.realpath(found.path) == os.path.realpath(output)


def is_excluded(path: str, location: str, pattern: str) -> bool:
    """Tells whether an `exclude` pattern matches a file that `location` led to.

    A pattern with no slash is for names. The folders above the input do not count, or they would exclude everything.
    """
    path = _with_slashes(path)
    location = _with_slashes(location)
    root = location if path.startswith(location) else _fixed_part(location)
    below = path[len(root) :].strip("/") or os.path.basename(path)
    pattern = _with_slashes(os.path.expanduser(pattern)).rstrip("/").removeprefix("./")
    if "/" not in pattern:
        return any(fnmatchcase(part, pattern) for part in below.split("/"))
    forms = (below, f"/{below}", path.removeprefix("./"), _with_slashes(stores.absolute(path)))
    patterns = [pattern] if pattern.startswith("*") else [pattern, _with_slashes(stores.absolute(pattern))]
    # A * also matches slashes, and whatever the pattern would match as an input is left out too.
    return any(
        fnmatchcase(form, one) or fnmatchcase(form, f"{one}/*") or _matched_depths(one.split("/"), form.split("/"))
        for form, one in itertools.product(forms, patterns)
    )
