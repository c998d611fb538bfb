"""`tokenize --chat`: what it reads, writes, reports and refuses, and what `mix` and `peek` make of the result."""

import datetime
import json
import pickle
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from chat_files import contents, encoded, model, records, write_lines
from conversations import CHATML, TOOLS, assistant, call, result, trl_templates, user
from corpus_files import snapshot
from pyarrow import feather
from support import run_command

import fastbpe
from fastbpe.corpus import mix, tokenize, tokenize_texts, verify
from fastbpe.corpus.tokenizing import chat_rows

pytestmark = pytest.mark.usefixtures("here")
WITH_CALLS = [
    {"messages": [user("Q"), assistant("", tool_calls=[one]), result("T"), assistant("A")], "tools": tools}
    for one, tools in ((call(city="Oslo"), TOOLS[:1]), (call("get_time", days=2), TOOLS))
]
SHAPES = {
    "openai": records(9),
    "tools": WITH_CALLS,
    "sharegpt": [{"conversations": [{"from": "human", "value": "Q"}, {"from": "gpt", "value": "A"}]}],
    "texts": [{"prompt": "Q:", "completion": " A"}],
    "lists": [{"prompt": [user("Q"), assistant("a"), user("q")], "completion": [assistant("A")]}],
    "alpaca": [{"Instruction": "Q", "input": text, "output": "A"} for text in ("", "I")],
}
WRITERS = {
    "a.jsonl": write_lines,
    "a.json": lambda path, some: path.write_text(json.dumps(some, indent=2)),
    "a.parquet": lambda path, some: pq.write_table(pa.Table.from_pylist(some), path, row_group_size=4),
    "a.arrow": lambda path, some: feather.write_feather(pa.Table.from_pylist(some), path),
}


@pytest.fixture
def enc():
    return model()[1]


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_in_every_format(enc, shape, name):
    WRITERS[name](Path(name), SHAPES[shape])
    summary = tokenize(name, "out", enc, chat=True, shard_size=700)
    wanted = encoded(SHAPES[shape], enc)
    assert contents("out") == wanted
    assert summary.trained_tokens == sum(sum(mask) for _, mask in wanted)
    assert verify("out", enc)["fastbpe_corpus"] == 2
    corpus = fastbpe.open_corpus("out")
    assert [corpus.origin(index)[1] for index in range(len(corpus))] == list(range(1, len(wanted) + 1))


def test_the_ids_and_masks_are_those_of_transformers():
    tokenizer, enc = model("llama3_1")
    some = [json.loads(json.dumps(one).replace("<|im_end|>", "x")) for one in records(20)[1:7]]
    tokenize(write_lines(Path("a.jsonl"), some), "out", enc, chat=True)
    options = {"chat_template": trl_templates()["llama3_1_training"], "return_assistant_tokens_mask": True}
    theirs = [tokenizer.apply_chat_template(one["messages"], **options) for one in some]
    assert contents("out") == [(one["input_ids"], list(map(bool, one["assistant_masks"]))) for one in theirs]


def test_what_datasets_saves(enc):
    """It keeps messages of different keys as JSON."""
    features = datasets.Features({"messages": datasets.List(datasets.Json()), "tools": datasets.List(datasets.Json())})
    dataset = datasets.Dataset.from_list(WITH_CALLS, features)
    dataset.save_to_disk("saved")
    dataset.to_parquet("a.parquet")
    for name in ("saved", "a.parquet"):
        tokenize(name, f"{name}.out", enc, chat=True)
        assert contents(f"{name}.out") == encoded(WITH_CALLS, enc)


@pytest.mark.parametrize("name", WRITERS)
def test_another_field_and_a_condition(enc, name):
    some = records(10)
    WRITERS[name](Path(name), [{"chosen": one["messages"], "meta": one["meta"]} for one in some])
    with pytest.raises(ValueError, match="'chosen'"):
        tokenize(name, "out", enc, chat=True)
    summary = tokenize(name, "out", enc, chat=True, field="chosen", where="meta.score>2", train_on="last")
    assert contents("out") == encoded([one for one in some if one["meta"]["score"] > 2], enc, train_on="last")
    assert summary.filtered_out == 6


@pytest.mark.parametrize("options", [{"format": "bin"}, {"single": True}, {"single": True, "format": "bin"}])
def test_other_layouts(enc, options):
    some = records(30)
    tokenize_texts(some, "out", enc, chat=True, shard_size=2000, **options)
    assert contents("out") == encoded(some, enc)
    masks = np.concatenate([np.load(path) for path in sorted(Path("out").glob("*.mask.npy"))])
    assert masks.tolist() == [value for _, mask in encoded(some, enc) for value in mask]
    mask_file = next(Path("out").glob("*.mask.npy"))
    mask_file.write_bytes(mask_file.read_bytes()[:-1] + b"\2")
    with pytest.raises(ValueError, match=r"mask\.npy has the wrong checksum"):
        verify("out")
    with pytest.raises(ValueError, match=r"mask\.npy has the wrong checksum"):
        mix("out", "mixed")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"format": name}, "cannot hold the masks") for name in ("megatron", "llmc", "datatrove")),
        ({"eos": None}, "`eos` is for plain text"),
        ({"allowed_special": "all"}, "`allowed_special` is for plain text"),
        ({"skip_empty": True}, "`skip_empty` is for plain text"),
        ({"train_on": "user"}, "`train_on` must be"),
        ({"input_format": "csv"}, "reads JSON, Parquet and Arrow"),
        ({"chat": False, "train_on": "all"}, "no effect without `chat`"),
        ({"chat": False, "chat_template": CHATML}, "no effect without `chat`"),
    ],
)
def test_options_that_cannot_apply(enc, options, message):
    with pytest.raises(ValueError, match=message):
        tokenize(write_lines(Path("a.jsonl"), records(1)), "out", enc, **{"chat": True} | options)
    assert not Path("out").exists()


def test_bad_records_have_their_lines(enc):
    bad = [WITH_CALLS[0], {"messages": [user("Q")]}, {"text": "T"}, 5, {"messages": [{"role": "user"}]}]
    path = write_lines(Path("a.jsonl"), [*records(2), *bad, *records(1)])
    with pytest.raises(ValueError, match=r"a.jsonl, line 3: the chat template leaves out the tool call"):
        tokenize(path, "out", enc, chat=True, chat_template=CHATML)
    assert tokenize(path, "out", enc, chat=True, chat_template=CHATML, on_error="skip").documents == 3
    listed = list(map(json.loads, Path("out/skipped.jsonl").read_text().splitlines()))
    assert [entry["line"] for entry in listed] == [3, 4, 5, 6, 7]
    assert "nothing to train on" in listed[1]["cause"]


def test_only_two_texts_need_no_template():
    tokenize_texts(SHAPES["texts"], "out", "gpt2", chat=True)
    assert contents("out") == [([48, 25, 317, 50256], [False, False, True, True])]
    with pytest.raises(ValueError, match=r"^gpt2 has no chat template"):
        tokenize_texts(records(1), "other", "gpt2", chat=True, on_error="skip")


def test_another_template_is_another_job(enc):
    path = write_lines(Path("a.jsonl"), records(3))
    tokenize(path, "out", enc, chat=True)
    for options in ({"chat_template": CHATML}, {"train_on": "all"}, {"chat": False}, {"max_tokens": 9999}):
        with pytest.raises(ValueError, match="contains a job with other options"):
            tokenize(path, "out", enc, **{"chat": True} | options)


def test_a_job_keeps_the_date_that_it_began_on(enc, monkeypatch):
    options = {"chat": True, "chat_template": "{{ strftime_now('%Y-%m-%d %H') }}" + CHATML, "shard_size": 500}
    path = write_lines(Path("a.jsonl"), [*records(9), "bad"])

    class Yesterday(datetime.date):
        @classmethod
        def today(cls):
            return cls(2001, 2, 3)

    with monkeypatch.context() as patch, pytest.raises(ValueError, match="line 10"):
        patch.setattr(chat_rows.datetime, "date", Yesterday)
        tokenize(path, "out", enc, **options)
    for _ in range(2):
        assert tokenize(path, "out", enc, on_error="skip", **options).documents == 9
    assert {enc.decode(ids)[:13] for ids in fastbpe.open_corpus("out")} == {"2001-02-03 00"}


def test_the_commands_say_what_they_did():
    tokenizer, enc = model()
    tokenizer.save_pretrained("model")
    some = records(15, longest=3)
    write_lines(Path("a.jsonl"), some)
    wanted = encoded(some, enc)
    share = sum(sum(mask) for _, mask in wanted) / sum(len(ids) for ids, _ in wanted)
    for printed in (
        run_command("tokenize", "a.jsonl", "-o", "out", "-e", "model", "--chat", "-q"),
        run_command("peek", "out", "-e", "model", "--documents", "1", "--max-tokens", "999"),
    ):
        assert f"or {share:.1%}" in printed
        assert "left out reasoning in 3 conversations" in printed
    marks = [line.partition("|")[0].strip() for line in printed.splitlines()[-4:]]
    assert marks == ["masked", "trained", "masked", "trained"]
    assert some[1]["messages"][1]["content"] in printed.splitlines()[-3]
    sample = json.loads(run_command("peek", "out", "--documents", "1", "--max-tokens", "999", "--json"))["samples"][0]
    assert sample["mask"] == [wanted[1][1]]


@pytest.mark.parametrize("options", [{}, {"single": True, "holdout": 0.3}, {"weights": [1, 1], "tokens": 60_000}])
def test_a_mix_carries_masks_and_adds_no_markers_to_conversations(enc, options):
    tokenize_texts(records(40), "chat", enc, chat=True, shard_size=3000)
    tokenize_texts([f"text {number} " * 30 for number in range(40)], "text", enc, bos="<s>", format="megatron")
    mix(["chat", "text"], "mixed", shard_size=4000, **options)
    parts = ["mixed/train", "mixed/validation"] if "holdout" in options else ["mixed"]
    found = [pair for part in parts for pair in contents(part)]
    wanted = contents("chat") + contents("text")
    assert all(all(mask) for _, mask in contents("text"))
    assert set(map(repr, found)) == set(map(repr, wanted))
    assert "tokens" in options or len(found) == len(wanted)
    assert sum(verify(part)["counts"]["trained_tokens"] for part in parts) == sum(sum(mask) for _, mask in found)
    with pytest.raises(ValueError, match="cannot hold the masks"):
        mix(["chat", "text"], "other", format="megatron")


def test_windows_of_ids_alone_would_lose_the_masks(enc):
    tokenize_texts(records(2), "out", enc, chat=True)
    corpus = pickle.loads(pickle.dumps(fastbpe.open_corpus("out")))
    assert corpus.shard(0).mask.tolist() == [*corpus.mask(0), *corpus.mask(-1)]
    with pytest.raises(ValueError, match="would train on the prompts"):
        corpus.windows(8)


def test_plain_text_keeps_the_first_version():
    tokenize_texts(["a"], "out")
    stored = verify("out")
    assert stored["fastbpe_corpus"] == 1
    assert not {"counts", "where", "min_tokens", "chat"} & {*stored, *stored["options"]}
    assert len(snapshot(Path("out"))) == 4
