"""A corpus has the markers that its model expects, and a mix has them in the same places throughout."""

import json
import pickle
import shutil

import pytest
import resources
from corpus_files import read_back
from support import run_command

import fastbpe
from fastbpe.corpus import mix, tokenize, tokenize_texts, verify

STORED = resources.ROOT / "tests" / "stored" / "b75a7ab"
LLAMA = STORED / "models" / "llama"
END = 50256


@pytest.fixture(autouse=True)
def here(here):
    (here / "a.txt").write_text("the text")
    return here


def documents(folder):
    return sorted(ids.tolist() for ids in fastbpe.open_corpus(folder))


@pytest.mark.parametrize(("format", "after"), [("npy", [2]), ("megatron", [2]), ("datatrove", [2]), ("llmc", [])])
def test_a_model_that_adds_a_bos(format, after, here):
    run_command("tokenize", "a.txt", "-e", LLAMA, "--format", format, "-o", "out", "-q")
    assert documents("out") == [[1, *fastbpe.from_pretrained(LLAMA).encode("the text"), *after]]


def test_a_finished_job_with_no_bos_names_the_option_that_restores_it():
    command = ["tokenize", "a.txt", "-e", LLAMA, "-o", "out", "-q"]
    run_command(*command, "--bos", "none")
    assert documents("out")[0][0] != 1
    assert "--bos none restores it" in run_command(*command, status=1)


def test_a_model_whose_eos_is_not_its_end_of_text(here):
    (here / "model").mkdir()
    fastbpe.get_encoding("gpt2").with_special_tokens(["<|im_end|>"]).save("model/tokenizer.json")
    (here / "model" / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<|im_end|>"}))
    for format, last in [("datatrove", END + 1), ("megatron", END + 1), ("npy", END)]:
        tokenize("a.txt", format, "./model", format=format)
        assert read_back(here / format, format) == [[1169, 2420, last]]


def test_a_model_that_starts_with_several_tokens():
    whisper = resources.from_hub("openai/whisper-tiny", "tokenizer.json")
    with pytest.raises(ValueError, match="Choose it with `bos`"):
        tokenize("a.txt", "out", whisper)
    assert tokenize("a.txt", "out", whisper, bos=None).tokens == 3


@pytest.mark.parametrize(
    ("first", "second", "format", "wanted"),
    [
        ((None, END), (END, None), "npy", [[64, END], [65, END]]),
        ((None, END), (END, None), "llmc", [[END, 64], [END, 65]]),
        ((None, END), (None, None), "npy", [[64, END], [65, END]]),
        ((None, END), (7, END), "npy", [[7, 64, END], [7, 65, END]]),
        ((END, None), (7, END), "llmc", [[7, 64, END], [7, 65, END]]),
        ((END, END), (None, END), "npy", [[END, 64, END], [END, 65, END]]),
        ((7, END), (8, None), "npy", [[7, 64, END], [8, 65, END]]),
    ],
)
def test_a_mix_has_its_markers_in_the_same_places(first, second, format, wanted):
    for name, (bos, eos) in (("a", first), ("b", second)):
        tokenize_texts([name], name, bos=bos, eos=eos)
    summary = mix(["a", "b"], "out", format=format, tokens=3 * sum(map(len, wanted)))
    assert documents("out") == sorted(wanted * 3) and [source.passes for source in summary.sources] == [3, 3]
    mix("out", "parts", holdout=0.5)
    assert sorted([documents("parts/train"), documents("parts/validation")]) == [[one] * 3 for one in wanted]


def test_markers_that_cannot_be_reconciled():
    for name, bos in (("a", 7), ("b", 8), ("c", None)):
        tokenize_texts([name], name, bos=bos)
    with pytest.raises(ValueError, match="not clear which to add"):
        mix(["a", "b", "c"], "out")


def test_a_stored_corpus_mixes_with_a_new_one():
    tokenize("a.txt", "new", LLAMA, eos=1)
    mix([STORED / "corpora" / "llama", "new"], "out")
    assert verify("out", LLAMA)["documents"] == 6
    assert documents("out") == sorted([*documents("new"), *([1, *ids] for ids in documents(STORED / "corpora/llama"))])


def test_a_stored_mix_of_uneven_markers():
    uneven = STORED / "corpora" / "uneven_mix"
    assert verify(uneven, LLAMA)["documents"] == 10
    mix(uneven, "again", seed=1)
    assert documents("again") == documents(uneven)
    for folders, options in [(uneven, {"holdout": 0.1}), ("again", {"holdout": 0.1}), ([uneven, "again"], {})]:
        with pytest.raises(ValueError, match="do not all have the same BOS and EOS"):
            mix(folders, "out", **options)


def test_a_folder_that_is_rebuilt_under_its_readers():
    tokenize_texts(["a b c"], "out")
    corpus = fastbpe.open_corpus("out")
    pickles = [pickle.dumps(corpus), pickle.dumps(corpus.windows(2))]
    shutil.rmtree("out")
    tokenize_texts(["d e f"], "out")
    for read in (
        lambda: corpus[0],
        lambda: corpus.windows(2)[0],
        *(lambda one=one: pickle.loads(one) for one in pickles),
    ):
        with pytest.raises(ValueError, match="holds another corpus"):
            read()
    shutil.rmtree("out")
    tokenize_texts(["a b c"], "out")
    assert corpus[0].tolist() == pickle.loads(pickles[0])[0].tolist() == [64, 275, 269, END]
