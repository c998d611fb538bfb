"""What the stores' own documentation says of policies, regions, conflicts and names."""

import base64
import re
import urllib.parse

import pytest
from corpus_files import TEXTS, jsonl
from store_servers import Handler, Server
from support import run_command

from fastbpe._documents import stores
from fastbpe._documents.stores import base, object_client
from fastbpe.corpus import read_documents, tokenize, verify


@pytest.fixture(autouse=True)
def here(here, monkeypatch):
    monkeypatch.setattr(base, "PAUSES", [0] * 6)
    monkeypatch.setattr(object_client, "REQUEST_RETRIES", 0)


def error(code):
    return f"<Error><Code>{code}</Code></Error>".encode()


def test_a_policy_for_two_prefixes(bucket):
    bucket.put("crawl/a.jsonl", jsonl(TEXTS))
    bucket.put("secret/a.jsonl", jsonl(TEXTS))

    def policy(request):
        url = urllib.parse.urlsplit(request.path)
        key = url.path.partition(f"{bucket.name}/")[2]
        subject = key or dict(urllib.parse.parse_qsl(url.query)).get("prefix", "")
        is_missing = (
            key
            and request.command in ("GET", "HEAD")
            and key.partition("/")[2] not in bucket.keys(key.partition("/")[0])
        )
        if is_missing or not (subject.startswith(("crawl/", "out/")) or "delete" in url.query):
            return 403, error("AccessDenied")

    bucket.hook = policy
    assert list(read_documents(bucket / "crawl/")) == TEXTS
    tokenize(bucket / "crawl", bucket / "out")
    assert verify(bucket / "out")["documents"] == len(TEXTS)
    for key in ("secret", "secret/a.jsonl"):
        with pytest.raises(PermissionError):
            read_documents(bucket / key)


@pytest.mark.parametrize(("status", "code"), [(301, "PermanentRedirect"), (400, "AuthorizationHeaderMalformed")])
def test_an_input_and_an_output_in_two_other_regions(status, code, bucket):
    regions = {bucket.name: "eu-west-1", f"{bucket.name}-out": "ap-south-1"}
    bucket.client.create_bucket(Bucket=f"{bucket.name}-out")
    bucket.put("data/a.jsonl", jsonl(TEXTS))

    def by_region(request):
        region = regions[re.match(r"/([\w-]+)", request.path)[1]]
        if f"/{region}/s3/" not in request.headers.get("Authorization", ""):
            return status, error(code), {"x-amz-bucket-region": region}

    bucket.hook = by_region
    assert tokenize(bucket / "data", f"s3://{bucket.name}-out/out").documents == len(TEXTS)


@pytest.mark.parametrize("method", ["PUT", "GET"])
def test_a_conflict_that_passes(method, bucket):
    bucket.put("a.jsonl", jsonl(TEXTS))
    seen = set()

    def once_for_each_key(request):
        if request.command == method and request.path not in seen:
            seen.add(request.path)
            return 409, error("ConditionalRequestConflict")

    bucket.hook = once_for_each_key
    assert tokenize(bucket / "a.jsonl", bucket / "out").documents == len(TEXTS) and len(seen) > 3


class Azure(Handler):
    """It has the blob data/a.jsonl, and quotes its ETag everywhere but in a listing."""

    def do_GET(self):
        data, date = jsonl(TEXTS), "Mon, 01 Jan 2024 00:00:00 GMT"
        headers = {"ETag": '"0x1"', "Last-Modified": date}
        if "comp=list" in self.path:
            facts = f"<Last-Modified>{date}</Last-Modified><Etag>0x1</Etag><Content-Length>{len(data)}</Content-Length>"
            facts += "<Content-Type>a/b</Content-Type>"
            blob = f"<Blob><Name>data/a.jsonl</Name><Properties>{facts}</Properties></Blob>"
            self.answer(200, body=f"<EnumerationResults><Blobs>{blob}</Blobs></EnumerationResults>".encode())
        elif not self.path.endswith("a.jsonl"):
            self.answer(404)
        elif self.command == "HEAD":
            self.answer(200, headers, data)
        elif self.server.is_archived:
            self.answer(409, body=error("BlobArchived"))
        else:
            self.server.signers.add(self.headers["Authorization"].partition(":")[0])
            self.answer(206, headers | {"Content-Range": f"bytes 0-{len(data) - 1}/{len(data)}"}, data)

    do_HEAD = do_GET


@pytest.fixture
def azure(monkeypatch):
    with Server(Azure) as server:
        server.is_archived, server.signers = False, set()
        variables = {"ACCOUNT_NAME": "usual", "ACCOUNT_KEY": base64.b64encode(b"key").decode(), "ENDPOINT": server.url}
        for name, value in variables.items():
            monkeypatch.setenv(f"AZURE_STORAGE_{name}", value)
        monkeypatch.setenv("AZURE_ALLOW_HTTP", "true")
        yield server


def test_one_blob_by_its_folder_and_by_its_name(azure):
    assert tokenize("az://box/data", "out").finished and tokenize("az://box/data/a.jsonl", "out").finished


def test_an_archived_blob(azure):
    azure.is_archived = True
    assert "409 (BlobArchived)" in run_command("count", "az://box/data", status=1)


def test_an_account_in_the_url(azure):
    assert list(read_documents("abfss://box@other.dfs.core.windows.net/data")) == TEXTS
    assert azure.signers == {"SharedKey other"}


def test_other_schemes_and_a_question_mark(bucket):
    for month in ("01", "02", "10"):
        bucket.put(f"m={month}/d=1/a.txt", month.encode())
    assert list(read_documents(f"s3a://{bucket.name}/m=0?/d=1/*")) == ["01", "02"]
    assert stores.locate("gcs://b/a") == "gs://b/a" and stores.locate("abfs://box/a") == "az://box/a"


@pytest.mark.parametrize("name", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION"])
def test_a_variable_from_a_file_with_crlf(name, bucket, monkeypatch):
    monkeypatch.setenv(name, "hidden\r")
    message = run_command("count", bucket / "a.txt", status=1)
    assert message.count("\n") == 1 and f"{name} contains" in message and "hidden" not in message


def test_a_profile_is_not_ignored(bucket, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "mine")
    monkeypatch.setattr(object_client, "store", None)  # no client may be made without keys
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(PermissionError, match="export-credentials"):
        read_documents(bucket / "a.txt")
