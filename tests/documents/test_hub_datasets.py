"""hf://datasets/ as an input, from a mock of the Hub and of the server that it redirects to."""

import gzip
import hashlib
import io
import json
import random
import urllib.parse

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from corpus_files import documents, expected, jsonl, read_back
from huggingface_hub import HfApi, constants
from store_servers import Handler, Server

from fastbpe._documents.stores import base, ranges
from fastbpe.corpus import read_documents, tokenize

TOKEN, ROOT, TEXTS = "hf_for_tests", "hf://datasets/org/name", documents(300)
INPUTS = [f"{ROOT}/data/*.jsonl*", f"{ROOT}/data/more"]


class HubHandler(Handler):
    def do_GET(self):
        hub, url = self.server, urllib.parse.urlsplit(self.path)
        parts, query = list(map(urllib.parse.unquote, url.path.split("/")[1:])), dict(urllib.parse.parse_qsl(url.query))
        if self.headers.get("Authorization") != f"Bearer {TOKEN}":
            return self.answer(401)
        if hub.rng.random() < hub.faults:
            return self.answer(hub.rng.choice([429, 503]), {"RateLimit": '"api";r=0;t=0'})
        kind, revision, *path = parts[4:] if parts[0] == "api" else parts[3:]
        commit, path = hub.branches.get(revision, revision), "/".join(path)
        if commit not in hub.commits:
            return self.answer(404)
        hub.api_calls += parts[0] == "api"
        if kind == "revision":
            return self.answer(200, body=json.dumps({"id": "org/name", "sha": commit}).encode())
        if kind == "resolve":
            hub.resolved += 1
            signature = f"signed={hub.resolved}&range={self.headers.get('Range', '')}"
            return self.answer(302, {"Location": f"{hub.files.url}/{commit}/{urllib.parse.quote(path)}?{signature}"})
        inside = {name: data for name, data in hub.commits[commit].items() if name.startswith(path and f"{path}/")}
        listed = [
            {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
            for name, data in inside.items()
            if query["recursive"].lower() == "true" or "/" not in name[len(path) + 1 :]
        ] + [{"type": "directory", "path": f"{path}/folder".lstrip("/"), "size": 0, "oid": "0"}]
        at = int(query.get("cursor", 0))
        link = f'<{hub.url}{url.path}?recursive={query["recursive"]}&cursor={at + 2}>; rel="next"'
        body = json.dumps(listed[at : at + 2]).encode()
        self.answer(200 if inside else 404, {"Link": link} if at + 2 < len(listed) else {}, body)


class FileHandler(Handler):
    def do_GET(self):
        hub, (commit, _, path) = self.server.hub, urllib.parse.unquote(self.path[1:].partition("?")[0]).partition("/")
        hub.leaked |= "Authorization" in self.headers
        hub.uses[self.path] = hub.uses.get(self.path, 0) + 1
        signed_range = urllib.parse.unquote(self.path).rpartition("range=")[2]
        if hub.uses[self.path] > hub.most_uses or signed_range not in ("", self.headers["Range"]):
            return self.answer(403)
        data, (start, end) = hub.commits[commit][path], map(int, self.headers["Range"][6:].split("-"))
        headers = {"Content-Range": f"bytes {start}-{end}/{len(data)}"}
        self.answer(206, headers, data[start : end + 1], cut=hub.rng.random() < hub.faults)


@pytest.fixture
def hub(online, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    pq.write_table(pa.table({"text": TEXTS[200:]}), table := io.BytesIO(), row_group_size=30)
    files = {"data/b c#.jsonl.gz": gzip.compress(jsonl(TEXTS[100:200])), "data/a.jsonl": jsonl(TEXTS[:100])}
    files |= {"data/more/c.parquet": table.getvalue(), "README.md": b"A card", ".gitattributes": b"*"}
    with Server(HubHandler) as server, Server(FileHandler) as server.files:
        vars(server).update(commits={"c1": files, "c0": {"old.txt": b"old"}}, rng=random.Random(0), faults=0)
        vars(server).update(branches={"main": "c1", "refs/convert/parquet": "c0"}, resolved=0, uses={}, leaked=False)
        vars(server).update(api_calls=0, most_uses=4)  # after which a signature has expired
        server.files.hub = server
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(base, "PAUSES", [0] * 6)
        monkeypatch.setattr(ranges, "RANGE_BYTES", 5000)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        yield server
        assert not server.leaked


def test_the_mock_satisfies_the_hubs_own_client(hub):
    listed = HfApi(hub.url).list_repo_tree("org/name", recursive=True, repo_type="dataset")
    assert {entry.path for entry in listed} == {*hub.commits["c1"], "folder"}


def test_a_dataset_with_throttling_and_cut_connections(hub, tmp_path):
    hub.faults = 0.1
    tokenize(INPUTS, "out")
    assert read_back(tmp_path / "out") == expected(TEXTS)
    assert hub.resolved < sum(hub.uses.values())
    assert not any(secret in (tmp_path / "out" / "manifest.json").read_text() for secret in (TOKEN, "signed"))


def test_each_file_is_resolved_once(hub):
    hub.most_uses = 1000
    assert list(read_documents(INPUTS)) == TEXTS
    assert hub.resolved == 3 < sum(hub.uses.values()) / 5


def test_files_that_are_named_one_by_one_share_a_listing(hub):
    hub.commits["c1"] = {f"many/{number}.txt": b"a" for number in range(20)}
    assert list(read_documents([f"{ROOT}/{name}" for name in hub.commits["c1"]])) == ["a"] * 20
    assert hub.api_calls == 1 + 11  # the commit, and pages of two entries


def test_a_dataset_with_a_card_and_two_kinds_of_data(hub):
    assert list(read_documents(ROOT, exclude="more")) == TEXTS[:200]
    with pytest.raises(ValueError, match="more than one kind"):
        read_documents(ROOT)


def test_globs_files_and_revisions(hub):
    assert list(read_documents(f"{ROOT}/data/*.jsonl*")) == TEXTS[:200]
    assert list(read_documents(f"{ROOT}/**/*.parquet")) == list(read_documents(f"{ROOT}/data/more")) == TEXTS[200:]
    assert list(read_documents(f"{ROOT}/README.md")) == ["A card"]
    for revision in ("c0", "refs/convert/parquet", "refs%2Fconvert%2Fparquet"):
        assert list(read_documents(f"{ROOT}@{revision}/*.txt")) == ["old"]


def test_only_a_change_to_an_input_stops_a_job(hub):
    assert not tokenize(INPUTS, "out", shard_size=4000, world_size=2).finished
    hub.commits["c2"] = hub.commits["c1"] | {"data/a.jsonl": jsonl(TEXTS[:100]).swapcase()}
    hub.commits["c3"] = hub.commits["c1"] | {"README.md": b"A new card"}
    hub.branches["main"] = "c2"
    with pytest.raises(ValueError, match=r"a\.jsonl has changed"):
        tokenize(INPUTS, "out", shard_size=4000)
    hub.branches["main"] = "c3"
    assert tokenize(INPUTS, "out", shard_size=4000).documents == 300


def test_failures_are_named(hub, monkeypatch):
    for url, message in [(f"{ROOT}/absent", "no such file"), (f"{ROOT}@v9", "404"), ("hf://org/name", "OWNER/NAME")]:
        with pytest.raises((OSError, ValueError), match=message):
            read_documents(url)
    with pytest.raises(ValueError, match="only for inputs"):
        tokenize(ROOT, f"{ROOT}/out")
    hub.faults = 1
    with pytest.raises(OSError, match="after 7 attempts"):
        read_documents(ROOT)
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    with pytest.raises(PermissionError, match="hf auth login"):
        read_documents(ROOT)
    monkeypatch.setenv("FASTBPE_OFFLINE", "1")
    with pytest.raises(OSError, match="FASTBPE_OFFLINE"):
        read_documents(ROOT)
