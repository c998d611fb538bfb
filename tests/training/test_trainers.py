"""WordPiece and Unigram equal their plain algorithms, and any trained pipeline gives the same ids in transformers."""

import array
import collections
import itertools
import json
import math
import random
import signal
import subprocess
import sys
import warnings

import chat_files
import encoder_models
import pytest
import real_models
import regex
import resources
import transformers
from conversations import assistant, user
from corpus_files import jsonl
from naive_training import likelihood_gain, naive_merges, naive_unigram, naive_wordpiece, replaced
from support import assert_same, random_texts, run_command, run_python

import fastbpe
from fastbpe._documents import streams
from fastbpe._spec import byte_level
from fastbpe._spec.steps import Normalization
from fastbpe.core import spec_of
from fastbpe.training import counting, pipelines, train_from_files


def train(texts, size, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The text ran out of")
        return fastbpe.train(texts, size, **options)


def random_corpus(rng, alphabets=("a ", "ab ", "aaaaaaaab ", "abcdé中 ", "abcdefgh  ", "ab")):
    alphabet = rng.choice(alphabets)
    words = ["".join(rng.choices(alphabet, k=rng.randrange(1, 30))) for _ in range(rng.randint(3, 30))]
    return ["".join(rng.choices(words, range(len(words), 0, -1), k=rng.randint(1, 5))) for _ in range(60)]


def learned_forms(encoding):
    added = set(encoding.added_tokens.values())
    return [encoding.token_string(token) for token in range(encoding.n_vocab) if token not in added]


@pytest.fixture(scope="module")
def real():
    return [text[:2000] for kind in resources.TEXTS for text in resources.real_text(kind)[::2]]


@pytest.mark.parametrize("seed", range(30))
def test_wordpiece_against_the_plain_algorithm(seed):
    rng = random.Random(seed)
    texts, min_count = random_corpus(rng) * rng.choice([1, 1, 7]), rng.choice([1, 1, 3])
    pieces = [piece.encode() for text in texts for piece in regex.findall(pipelines._WORDPIECE_WORDS[0].pattern, text)]
    found = learned_forms(train(texts, 605, model="wordpiece", min_count=min_count))
    assert list(map(byte_level.to_bytes, found)) == naive_wordpiece(pieces, 600, min_count)


def test_the_score_is_the_rise_in_likelihood():
    def likelihood(words):
        counts = collections.Counter(itertools.chain(*words))
        return sum(count * math.log(count / counts.total()) for count in counts.values())

    words = [list(word) for word in ["ab"] * 4 + ["ac", "db", "da", "cb"] * 3 + ["qu"] * 3 + ["xee"]]
    symbols = collections.Counter(itertools.chain(*words))
    for pair, count in collections.Counter(pair for word in words for pair in itertools.pairwise(word)).items():
        rise = likelihood([replaced(word, pair, "new") for word in words]) - likelihood(words)
        assert likelihood_gain(pair, count, symbols) == pytest.approx(rise)


@pytest.mark.parametrize("seed", range(30))
def test_unigram_against_the_plain_algorithm(seed):
    rng = random.Random(seed)
    texts, size = random_corpus(rng), rng.randint(12, 60)
    like = spec_of(fastbpe.from_file(resources.ROOT / "tests" / "stored" / "b75a7ab" / "models" / "unigram.json"))
    like = fastbpe.core.from_spec(like._replace(normalization=Normalization(), pattern=" ?[^ ]+| "))
    trained = train(texts, size + len(like.added_tokens), like=like)
    scores = array.array("d", spec_of(trained).model.scores)
    found = {form: scores[trained.encode_single_token(form)] for form in learned_forms(trained)}
    expected = naive_unigram([piece for text in texts for piece in regex.findall(" ?[^ ]+| ", text)], size)
    assert found == pytest.approx(expected, abs=2**-12)


@pytest.mark.parametrize("seed", range(10))
def test_bpe_on_characters_against_the_plain_algorithm(seed, tmp_path):
    texts = random_corpus(random.Random(seed), ["abcdé中 ", "aab "])
    trained = train(texts, 330, like=real_models.ours("mistral_normalizer"))
    pieces = [piece for text in texts for piece in regex.findall(r" ?\p{L}+| +(?![^ ])| ", " " + text)]
    symbols = [" ", *sorted(set("".join(pieces)) - {" "})]
    words = [(list(map(symbols.index, piece)), count) for piece, count in collections.Counter(pieces).items()]

    def join(left, right):
        symbols.append(symbols[left] + symbols[right])
        return len(symbols) - 1

    naive_merges(words, 80, lambda counts: min(counts, key=lambda pair: (-counts[pair], pair)), join)
    found = [form.replace("▁", " ") for form in learned_forms(trained)[256:]]
    merged = [form for form in found if len(form) > 1]
    assert merged == [symbol for symbol in symbols if len(symbol) > 1][: len(merged)]
    assert len(found) == min(330 - 259, len(symbols)) and set("".join(merged)) <= set(found)


@pytest.mark.parametrize("model", ["wordpiece", "unigram"])
def test_order_and_threads_change_nothing(model, real, monkeypatch):
    def stored(texts, threads):
        return fastbpe.train(texts, 4000, model=model, num_threads=threads).__getstate__()

    wanted = stored(real, 1)
    monkeypatch.setattr(counting, "_TASK_UNITS", 700)
    monkeypatch.setattr("fastbpe.training.unigram._AT_ONCE", 300)
    assert stored(random.Random(0).sample(real, len(real)), 5) == wanted


def assert_same_in_transformers(encoding, folder, texts):
    encoding.save_pretrained(folder)
    theirs, again = transformers.AutoTokenizer.from_pretrained(folder), fastbpe.from_pretrained(folder)
    texts = [*texts, *real_models.tricky_texts(real_models.added_texts(encoding), 150)]
    ids = encoding.encode_batch(texts, allowed_special="all")
    assert_same(texts, theirs(texts, add_special_tokens=False)["input_ids"], ids)
    assert_same(texts, again.encode_batch(texts, allowed_special="all"), ids)
    assert again.decode_batch(ids) == encoding.decode_batch(ids)
    assert theirs("a b", "c")["input_ids"] == encoding.model_inputs(["a b"], ["c"])["input_ids"][0].tolist()
    for role in ("bos_token_id", "eos_token_id", "pad_token_id"):
        assert getattr(theirs, role) == getattr(again, role) == getattr(encoding, role)
    return theirs


@pytest.mark.parametrize("model", pipelines.KINDS)
def test_a_default_pipeline_loses_nothing(model, real, tmp_path):
    texts = [*real[::9], *random_texts(300, 200), "## ### a##b #", " a  ▁ <0x41>\n", "🦊" * 300, "x" * 900, " " * 99]
    encoding = fastbpe.train(real, 3000, model=model, eos_token="<|end|>", pad_token="<|fill|>", unk_token="<|what|>")
    assert encoding.n_vocab == 3000 and encoding.decode_batch(encoding.encode_batch(texts)) == texts
    theirs = assert_same_in_transformers(encoding, tmp_path, texts)
    assert (theirs.eos_token, theirs.pad_token, theirs.unk_token) == ("<|end|>", "<|fill|>", "<|what|>")
    assert theirs.batch_decode(encoding.encode_batch(texts)) == texts
    assert encoding.template_size() == (2 if model == "wordpiece" else 0)


@pytest.mark.parametrize("model", pipelines.KINDS)
def test_a_normalizer_a_bos_and_limits(model, real, tmp_path):
    options = {"normalizer": ["NFKC", "lowercase"], "bos_token": "<s>", "max_token_bytes": 4, "min_count": 3}
    encoding = fastbpe.train(real, 1500, model=model, special_tokens=["<pad>", "</s>"], **options)
    assert encoding.decode(encoding.encode("The Ｆﬁle")) == "the ffile"
    assert max(map(len, encoding.vocab_bytes(1490))) == 4
    assert assert_same_in_transformers(encoding, tmp_path, real[::20])("a")["input_ids"][0] == encoding.bos_token_id
    assert encoding.decode([encoding.pad_token_id, encoding.eos_token_id]) == "<pad></s>"


ORIGINALS = {
    **dict.fromkeys(("bert", "t5", "t5_pieces", "llama2", "gemma3"), encoder_models.ours),
    **dict.fromkeys(("roberta", "pythia", "mistral_metaspace", "mistral_v3", "qwen"), real_models.ours),
    "clip": lambda name: fastbpe.from_pretrained(encoder_models.path_of(name).parent),
}


@pytest.mark.parametrize("name", ORIGINALS)
def test_like(name, real, tmp_path):
    original = ORIGINALS[name](name)
    size = 5000 + len(original.added_tokens)
    trained = fastbpe.train(real, size, like=original)
    assert trained.n_vocab == size and trained.added_tokens.keys() >= original.added_tokens.keys()
    assert pipelines.kind_of(spec_of(trained).model) == pipelines.kind_of(spec_of(original).model)
    assert_same_in_transformers(trained, tmp_path, real[::12])
    text = "The  Quick brown fox (12) isn't here"
    assert trained.decode(trained.encode(text)) == original.decode(original.encode(text))
    old, new = (one.model_inputs([""], [""])["input_ids"][0] for one in (original, trained))
    assert list(map(original.token_string, old)) == list(map(trained.token_string, new))
    assert trained.token_string(trained.eos_token_id) == original.token_string(original.eos_token_id)
    assert trained.count_batch(real).sum() < sum(map(len, real)) / 1.5
    if name in ("llama2", "gemma3", "mistral_metaspace"):
        assert trained.decode(trained.encode("a \U00013000")) == "a \U00013000"
        assert trained.token_string(trained.encode("\U00013000")[-1]) == "<0x80>"


def test_like_keeps_the_chat_template(real, tmp_path):
    original = chat_files.model()[1]
    trained = fastbpe.train([*real, "<|im_end|>" * 999], 1000, like=original, pad_token="<|fill|>")
    messages = [user("Hi"), assistant("Hello")]
    theirs = assert_same_in_transformers(trained, tmp_path, [])
    assert trained.chat().encode(messages) == theirs.apply_chat_template(messages, return_dict=False)
    assert trained.chat().render(messages) == original.chat().render(messages)
    assert trained.added_tokens["<|im_end|>"] in trained.chat().stop_token_ids


def test_a_large_file_gets_one_prefix_space(tmp_path, real, monkeypatch):
    like, text = real_models.ours("mistral_normalizer"), "".join(real)[::3]
    (tmp_path / "a.txt").write_bytes(text.encode())
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1001)
    from_file = train_from_files(tmp_path, 3000, like=like, max_record_bytes=20_000)
    assert from_file.__getstate__() == fastbpe.train([text], 3000, like=like).__getstate__()


def test_text_with_no_spaces():
    peak = run_python("""
        import random, re, warnings, fastbpe
        warnings.simplefilter("ignore")
        rng = random.Random(0)
        words = ["".join(rng.choices(list(map(chr, range(0x3041, 0x3091))), k=4)) for _ in range(200)]
        text = "".join(rng.choices(words, k=250_000)) + "語" * 10**5
        for model in ("unigram", "wordpiece"):
            assert fastbpe.train([text], 2000, model=model).count(text) < len(text) / 2
        print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
    """)
    assert int(peak) < 250_000


def test_ctrl_c_while_pruning():
    code = "import random, fastbpe._util.progress; fastbpe._util.progress.SECONDS_BETWEEN_LINES = 0\n"
    code += "fastbpe.train([random.randbytes(10**6).hex()], 10**5, model='unigram', pattern='.+', progress=True)"
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE) as process:
        assert any(line.startswith(b"pruning") for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert process.stderr.read().endswith(b"KeyboardInterrupt\n")


def never_read():
    raise AssertionError("The text was read.")
    yield


@pytest.mark.parametrize(
    ("size", "options", "message"),
    [
        (516, {"model": "wordpiece"}, "at least 517"),
        (257, {"model": "unigram"}, "at least 258"),
        (259, {"like": "mistral_v1"}, "at least 260"),
        (999, {"model": "char"}, "model must be one of"),
        (999, {"normalizer": "nfc"}, "normalizer must be one of"),
        (999, {"model": "wordpiece", "pattern": "gpt2"}, "leave `pattern` out"),
        (999, {"model": "unigram", "eos_token": "$"}, "in the alphabet already"),
        (999, {"like": "gpt2", "model": "unigram"}, "which is bpe"),
        (999, {"like": "gpt2", "normalizer": "NFC"}, "Leave `normalizer` out"),
    ],
)
def test_bad_arguments_are_refused_before_the_text_is_read(size, options, message):
    options = {key: real_models.ours(value) if key == "like" else value for key, value in options.items()}
    with pytest.raises(ValueError, match=message):
        fastbpe.train(never_read(), size, **options)


@pytest.mark.parametrize("name", ["bert", "t5"])
def test_an_alphabet_that_does_not_fit(name, real):
    with pytest.raises(ValueError, match=r"alphabet needs [\d,]+ tokens.*Raise its size"):
        fastbpe.train(real, 300, like=encoder_models.ours(name))


@pytest.mark.parametrize("model", pipelines.KINDS)
def test_the_command_writes_a_folder_that_is_ready(model, real, here):
    (here / "in.jsonl").write_bytes(jsonl(real))
    flags = ["in.jsonl", "--model", model, "--vocab-size", "2000", "-o", "new/"]
    facts = json.loads(run_command("train", *flags, "--json"))
    encoding = fastbpe.from_pretrained("new")
    ids = encoding.encode_batch_to_numpy(real).ids
    assert facts["bytes_per_token"] == len("".join(real).encode()) / len(ids)
    assert facts["unused_tokens"] == facts["learned_tokens"] - len(set(ids.tolist())) > 0
    assert transformers.AutoTokenizer.from_pretrained("new").eos_token_id == encoding.eos_token_id is not None
    run_command("tokenize", "in.jsonl", "-e", "new", "-o", "tokens", "-q")
    assert fastbpe.open_corpus("tokens")[0][-1] == encoding.eos_token_id
    assert "add --force" in run_command("train", *flags, status=1)
    (result,) = json.loads(run_command("compare", "in.jsonl", "-e", "new", "--json"))["total"]["results"]
    assert result["vocabulary_used"] == len(set(ids.tolist())) / 2000


@pytest.mark.parametrize("model", pipelines.KINDS)
def test_a_folder_has_the_ids_of_the_function(model, real, here):
    (here / "in.jsonl").write_bytes(jsonl(real))
    flags = ["--model", model, "--vocab-size", "600", "--special", "<x>", "--bos-token", "<a>", "--eos-token", "<z>"]
    run_command("train", "in.jsonl", *flags, "-o", "new/")
    trained = fastbpe.train(real, 600, model=model, special_tokens=["<x>"], bos_token="<a>", eos_token="<z>")
    assert fastbpe.from_pretrained("new")._special_tokens == trained._special_tokens
    assert set(transformers.AutoTokenizer.from_pretrained("new").all_special_tokens) == trained.special_tokens_set


def test_text_in_the_output_folder_is_never_left_out(here):
    for name in "ab":
        (here / "data" / name).mkdir(parents=True)
        (here / "data" / name / "text.txt").write_text("low lower lowest")
    for inputs in (["data"], ["data/a", "data/b"], ["data/*/*.txt"]):
        error = run_command("train", *inputs, "--vocab-size", "260", "-o", "data/b/", status=1)
        assert "text.txt is an input, and is in the output folder" in error
    for _ in range(2):
        assert "260 tokens" in run_command("train", "data", "--vocab-size", "260", "-o", "data/new/", "--force")


@pytest.mark.parametrize("like", ["openai-community/gpt2", "google-t5/t5-small", "google-bert/bert-base-uncased"])
def test_a_given_bos_starts_each_text(like, real, tmp_path):
    original = fastbpe.from_file(resources.from_hub(like, "tokenizer.json"))
    trained = fastbpe.train(real, 3000, like=original, bos_token="<a>")
    trained.save_pretrained(tmp_path)
    ids = trained.model_inputs(["a"])["input_ids"][0].tolist()
    assert ids == transformers.AutoTokenizer.from_pretrained(tmp_path)("a").input_ids
    assert ids[0] == trained.bos_token_id not in ids[1:]
