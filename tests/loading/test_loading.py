"""Finding, downloading and caching vocabularies. Downloads go to a server of the tests' own."""

import http.server
import os
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import resources
import tiktoken.load
from support import run_python

import fastbpe
from fastbpe import load, registry
from fastbpe._formats.tiktoken import openai_files
from fastbpe._util import download, folders
from fastbpe.cli import main

FILE = "cl100k_base.tiktoken"


def published():
    return resources.rank_file("cl100k_base").read_bytes()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        action = self.server.script.pop(0) if self.server.script else "serve"
        if action == "hang":
            self.server.closing.wait(60)
            return
        body = b"YQ== 0\n" if action == "other" else published()
        self.send_response(action if isinstance(action, int) else 200)
        self.send_header("Content-Length", "0" if isinstance(action, int) else str(len(body)))
        self.end_headers()
        while action == "drip" and not self.server.closing.wait(0.05):
            self.wfile.write(b"x")
        if action in ("serve", "other", "cut"):
            self.wfile.write(body[:1000] if action == "cut" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A machine with no vocabularies, whose publisher is on loopback."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.script, server.closing = [], [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/"
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        for name in list(os.environ):
            if name.lower().endswith("_proxy") or name in ("TIKTOKEN_CACHE_DIR", "FASTBPE_OFFLINE"):
                monkeypatch.delenv(name)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("TMPDIR", str(tmp_path))
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
        monkeypatch.setattr(openai_files, "BASE_URL", server.url)
        monkeypatch.setattr(download, "BACKOFF", 0)
        monkeypatch.setattr(registry, "ENCODINGS", {})
        yield server
        server.closing.set()
        server.shutdown()
        thread.join()


def loads():
    registry.ENCODINGS.clear()
    return fastbpe.get_encoding("cl100k_base").encode("hello") == [15339]


def put(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


@pytest.mark.parametrize("name", ["gpt2", "r50k_base", "p50k_base", "p50k_edit"])
def test_embedded_encodings_need_no_network(server, name):
    assert fastbpe.get_encoding(name).encode("hello") == [31373]
    assert server.requests == []


def test_downloads_once(server, tmp_path):
    assert loads()
    assert loads()
    assert server.requests == ["/" + FILE]
    assert (tmp_path / "cache" / "fastbpe" / FILE).read_bytes() == published()


@pytest.mark.parametrize("place", ["FASTBPE_DIR", "package", "TIKTOKEN_CACHE_DIR", "DATA_GYM_CACHE_DIR", "default"])
def test_each_place_is_searched(server, tmp_path, monkeypatch, place):
    folder = tmp_path / "data-gym-cache" if place == "default" else tmp_path / "folder"
    cached_name = folders.name_in_tiktoken_cache(server.url + FILE)
    put(folder / (FILE if place in ("FASTBPE_DIR", "package") else cached_name), published())
    if place == "package":
        monkeypatch.setattr(folders, "PACKAGE_DATA", str(folder))
    elif place != "default":
        monkeypatch.setenv(place, str(folder))
    assert loads()
    assert server.requests == []


def test_retries(server):
    server.script = [503, "cut"]
    assert loads()
    assert len(server.requests) == 3


def test_no_retry_when_the_file_is_not_there(server):
    server.script = [404]
    with pytest.raises(OSError, match="answered 404") as error:
        loads()
    assert len(server.requests) == 1
    assert "fastbpe fetch cl100k_base --dir" in str(error.value)
    assert len(str(error.value).splitlines()) <= 4


def test_a_wrong_download_is_refused_and_not_kept(server, tmp_path):
    server.script = ["other"]
    with pytest.raises(ValueError, match="Hash mismatch"):
        loads()
    assert not list(tmp_path.rglob("*.tiktoken*"))


def test_offline_names_a_damaged_copy(server, tmp_path, monkeypatch):
    put(tmp_path / FILE, published().replace(b"\n", b"\r\n"))
    monkeypatch.setenv("FASTBPE_DIR", str(tmp_path))
    monkeypatch.setenv("FASTBPE_OFFLINE", "1")
    with pytest.raises(OSError, match=r"(?s)FASTBPE_OFFLINE.*wrong SHA-256.*fastbpe fetch"):
        loads()
    assert server.requests == []


def test_a_server_that_never_answers_holds_up_nothing_else(server, monkeypatch):
    server.script = ["hang"] * 3
    monkeypatch.setattr(download, "TIMEOUT", 1.0)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(fastbpe.get_encoding, "cl100k_base")
        while not server.requests and not waiting.done():
            time.sleep(0.01)
        assert fastbpe.get_encoding("gpt2").encode("hello") == [31373]
        assert not waiting.done()
        with pytest.raises(OSError, match="timed out"):
            waiting.result()


def test_a_server_that_drips(server, monkeypatch):
    server.script = ["drip"] * 3
    monkeypatch.setattr(download, "DEADLINE", 0.2)
    with pytest.raises(OSError, match="timed out"):
        loads()


def test_the_proxy_variable(server, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", server.url)
    assert loads()
    assert server.requests == [server.url + FILE]  # only a proxy is sent the whole URL


def test_the_ca_variable(server, tmp_path, monkeypatch):
    import ssl

    import trustme

    authority = trustme.CA()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    accept = server.get_request

    def accept_securely():
        connection, address = accept()
        return context.wrap_socket(connection, server_side=True), address

    server.get_request = accept_securely
    monkeypatch.setattr(openai_files, "BASE_URL", server.url.replace("http", "https"))
    with pytest.raises(OSError, match=r"certificate is not trusted.*REQUESTS_CA_BUNDLE"):
        loads()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    assert loads()


def test_a_half_written_entry_is_replaced(server, tmp_path):
    put(tmp_path / "cache" / "fastbpe" / FILE, published()[:5000])
    assert loads()
    assert (tmp_path / "cache" / "fastbpe" / FILE).read_bytes() == published()


def in_new_process(server):
    code = f"""
        import fastbpe
        fastbpe._formats.tiktoken.openai_files.BASE_URL = {server.url!r}
        print(fastbpe.get_encoding("cl100k_base").encode("hello"))
    """
    return run_python(code)


def test_a_home_that_cannot_be_written(server, tmp_path, monkeypatch):
    # A file in the folder's place stops root too, which permissions would not.
    (tmp_path / "home").touch()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME")
    assert in_new_process(server) == "[15339]"


def test_processes_racing_on_an_empty_cache(server, tmp_path):
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(in_new_process, [server] * 3)) == ["[15339]"] * 3
    assert not list(tmp_path.rglob("*.tmp"))


def test_fetch_prepares_an_air_gapped_machine(server, tmp_path, monkeypatch, capsys):
    assert main(["fetch", "gpt-4", "--dir", str(tmp_path / "stick")]) == 0
    assert capsys.readouterr().out == f"{tmp_path / 'stick' / FILE}\n"
    monkeypatch.setenv("FASTBPE_OFFLINE", "1")
    monkeypatch.setenv("FASTBPE_DIR", str(tmp_path / "stick"))
    assert loads()


def test_any_url_is_cached_and_checked(server):
    server.script = ["other"] * 3
    assert load.load_tiktoken_bpe(server.url + "mine") == load.load_tiktoken_bpe(server.url + "mine") == {b"a": 0}
    assert len(server.requests) == 1
    with pytest.raises(ValueError, match="Hash mismatch"):
        load.load_tiktoken_bpe(server.url + "mine", expected_hash="0" * 64)


def test_a_local_file_rewritten_between_loads(tmp_path):
    for ranks in ({b"a": 0}, {b"b": 1, b"\xff\n": 0}):
        load.dump_tiktoken_bpe(ranks, str(tmp_path / "ranks"))
        assert load.load_tiktoken_bpe(str(tmp_path / "ranks")) == ranks


def test_rank_files_as_people_save_them(tmp_path):
    (tmp_path / "ranks").write_bytes(b"\xef\xbb\xbfYQ== 0\r\n\r\n= 1\r\nYg==\t2")
    assert load.load_tiktoken_bpe(tmp_path / "ranks") == {b"a": 0, b"": 1, b"b": 2}
    (tmp_path / "ranks").write_bytes(b"YQ== 0\nYg=")
    with pytest.raises(ValueError, match=r"Line 2 of .*ranks"):
        load.load_tiktoken_bpe(tmp_path / "ranks")


def test_gpt2_files(monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
    files = [str(resources.from_hub("openai-community/gpt2", name)) for name in ("merges.txt", "vocab.json")]
    ranks = load.data_gym_to_mergeable_bpe_ranks(*files)
    assert (
        ranks == tiktoken.load.data_gym_to_mergeable_bpe_ranks(*files) == fastbpe.get_encoding("gpt2")._mergeable_ranks
    )


def test_the_name_of_an_open_model_leads_to_from_pretrained():
    with pytest.raises(ValueError, match=r"fastbpe\.from_pretrained"):
        fastbpe.get_encoding("owner/model")
    with pytest.raises(KeyError, match=r"fastbpe\.from_pretrained"):
        fastbpe.encoding_for_model("owner/model")
