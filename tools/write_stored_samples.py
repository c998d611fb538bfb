"""Writes a pickle and a corpus of each kind of tokenizer, for tests/stored/.

Run it with the release that is to be recorded on the path:

    PYTHONPATH=path/to/release python tools/write_stored_samples.py tests/stored/NAME KIND

KIND is "bpe" for plain BPE, "others" for the other models and for what refers to a corpus, or "readers" for the
pickle of a reader and the other formats that name no tokenizer.
It uses public names only. The vocabularies are trained here, on the text below.
"""

import io
import json
import os
import pickle
import shutil
import sys
import tempfile
from pathlib import Path

import sentencepiece
import tokenizers
import transformers

import fastbpe
from fastbpe.integrations.transformers import wrap

TEXTS = [
    "The quick tokenizer reads the text, and then the other text.\n",
    "  Two spaces, a tab\tand 1234567 digits: it's 2024!",
    "Cafe\u0301 and café, \ufb01ne, 中文, привет, 🦊",
    "<s>one <end> two<pad>  <tool> three</s><|endoftext|>",
    "",
]
MARK = "\u2581"


def fallback_pieces() -> bytes:
    """Trains a SentencePiece model of the kind that Llama 2 has."""
    model = io.BytesIO()
    options = {"normalization_rule_name": "identity", "remove_extra_whitespaces": False, "byte_fallback": True}
    options |= {"model_type": "bpe", "vocab_size": 340, "user_defined_symbols": ["<tool>"], "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(TEXTS), model_writer=model, **options)
    return model.getvalue()


def write_bpe_models(folder: Path) -> None:
    trained = fastbpe.train(TEXTS, 300, pattern="gpt2")
    trained.save(folder / "ranks.tiktoken")

    def save(name: str, tokenizer: tokenizers.Tokenizer) -> None:
        tokenizer.add_special_tokens(["<s>", tokenizers.AddedToken("<end>", lstrip=True, special=True)])
        tokenizer.add_tokens([tokenizers.AddedToken("<tool>", rstrip=True), "<pad>"])
        tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
            "<s> $A", special_tokens=[("<s>", tokenizer.token_to_id("<s>"))]
        )
        tokenizer.save(str(folder / f"{name}.json"), pretty=False)

    steps = tokenizers.pre_tokenizers
    pair = tokenizers.ByteLevelBPETokenizer()
    pair.train_from_iterator(TEXTS, 300, 1, special_tokens=["<|endoftext|>"], show_progress=False)
    (folder / "pair").mkdir()
    pair.save_model(str(folder / "pair"))
    settings = {"tokenizer_class": "GPT2Tokenizer", "eos_token": "<end>"}
    settings["added_tokens_decoder"] = {"300": {"content": "<end>", "special": True}}
    (folder / "pair" / "tokenizer_config.json").write_text(json.dumps(settings))

    save("byte_level", tokenizers.Tokenizer.from_str(pair.to_str()))
    chain = tokenizers.Tokenizer.from_str(pair.to_str())
    chain.normalizer = tokenizers.normalizers.NFKC()
    words = steps.Split(tokenizers.Regex(r"\p{L}+"), "merged_with_previous")
    chain.pre_tokenizer = steps.Sequence([steps.Digits(), words, steps.ByteLevel(False, use_regex=False)])
    save("chain", chain)

    (folder / "pieces.model").write_bytes(fallback_pieces())
    with tempfile.TemporaryDirectory() as llama:
        shutil.copy(folder / "pieces.model", f"{llama}/tokenizer.model")
        metaspace = transformers.LlamaTokenizer.from_pretrained(llama).backend_tokenizer
    save("metaspace", metaspace)
    marks = [tokenizers.normalizers.Prepend(MARK), tokenizers.normalizers.Replace(" ", MARK)]
    metaspace.normalizer, metaspace.pre_tokenizer = tokenizers.normalizers.Sequence(marks), None
    save("prepend", metaspace)

    lines = (folder / "ranks.tiktoken").read_text().splitlines()
    config = {"pattern": trained._pat_str, "default_vocab_size": 303, "default_num_special_tokens": 3, "version": "v11"}
    vocab = [{"rank": rank, "token_bytes": line.split()[0]} for rank, line in enumerate(lines)]
    specials = [{"rank": rank, "token_str": text} for rank, text in enumerate(["<unk>", "<s>", "</s>"])]
    (folder / "tekken.json").write_text(json.dumps({"config": config, "vocab": vocab, "special_tokens": specials}))


def write_other_models(folder: Path) -> None:
    steps, trainers = tokenizers.pre_tokenizers, tokenizers.trainers
    options = {"vocab_size": 150, "special_tokens": ["<unk>", "<s>", "</s>", "<pad>"], "show_progress": False}

    def save(name: str, tokenizer: tokenizers.Tokenizer, trainer: tokenizers.trainers.Trainer) -> None:
        tokenizer.train_from_iterator(TEXTS, trainer)
        tokenizer.add_tokens([tokenizers.AddedToken("<tool>", rstrip=True)])
        tokenizer.post_processor = tokenizers.processors.BertProcessing(("</s>", 2), ("<s>", 1))
        tokenizer.save(str(folder / f"{name}.json"), pretty=False)

    wordpiece = tokenizers.Tokenizer(tokenizers.models.WordPiece(unk_token="<unk>"))
    wordpiece.normalizer = tokenizers.normalizers.BertNormalizer()
    wordpiece.pre_tokenizer = steps.BertPreTokenizer()
    wordpiece.decoder = tokenizers.decoders.WordPiece()
    save("wordpiece", wordpiece, trainers.WordPieceTrainer(**options))

    unigram = tokenizers.Tokenizer(tokenizers.models.Unigram())
    collapsing = tokenizers.normalizers.Replace(tokenizers.Regex(" {2,}"), " ")
    unigram.normalizer = tokenizers.normalizers.Sequence([tokenizers.normalizers.NFKC(), collapsing])
    unigram.pre_tokenizer = steps.Sequence([steps.WhitespaceSplit(), steps.Metaspace()])
    unigram.decoder = tokenizers.decoders.Metaspace()
    unigram.enable_padding(direction="left", pad_id=3, pad_token="<pad>")
    save("unigram", unigram, trainers.UnigramTrainer(unk_token="<unk>", **options))

    affixes = {"continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"}
    affixed = tokenizers.Tokenizer(tokenizers.models.BPE(unk_token="<unk>", **affixes))
    affixed.normalizer = tokenizers.normalizers.Lowercase()
    affixed.pre_tokenizer = steps.Whitespace()
    affixed.decoder = tokenizers.decoders.BPEDecoder()
    save("affixes", affixed, trainers.BpeTrainer(**affixes, **options))

    chain = tokenizers.Tokenizer(tokenizers.models.BPE())
    chain.pre_tokenizer = steps.Sequence([steps.Punctuation("contiguous"), steps.ByteLevel(False), steps.Digits()])
    chain.decoder = tokenizers.decoders.ByteLevel()
    alphabet = {"vocab_size": 300, "initial_alphabet": steps.ByteLevel.alphabet()}
    save("splits", chain, trainers.BpeTrainer(**options | alphabet))

    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS),
        model_writer=model,
        vocab_size=62,
        normalization_rule_name="identity",
        minloglevel=2,
    )
    (folder / "unigram_pieces.model").write_bytes(model.getvalue())

    (folder / "bert").mkdir()
    names = ["[UNK]", "[CLS]", "[SEP]", "[PAD]", *(wordpiece.id_to_token(token) for token in range(4, 150))]
    (folder / "bert" / "vocab.txt").write_text("".join(f"{name}\n" for name in names), "utf-8")
    (folder / "bert" / "tokenizer_config.json").write_text('{"tokenizer_class": "BertTokenizer"}')

    (folder / "llama").mkdir()
    (folder / "llama" / "tokenizer.model").write_bytes(fallback_pieces())
    settings = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True, "pad_token": "<unk>"}
    settings |= {"padding_side": "left", "truncation_side": "left"}
    (folder / "llama" / "tokenizer_config.json").write_text(json.dumps(settings))


def bpe_encodings() -> tuple[dict[str, list[str]], dict[str, fastbpe.Encoding]]:
    write_bpe_models(Path("models"))
    sources = {path.stem: [f"models/{path.name}"] for path in sorted(Path("models").iterdir())}
    sources["regex"] = [*sources["ranks"], r"\p{L}+|\s+|[\s\S]"]
    sources["ranks"].append("gpt2")
    encodings = {name: fastbpe.from_file(path, pattern=(*rest, None)[0]) for name, (path, *rest) in sources.items()}
    ranks = encodings["ranks"]._mergeable_ranks
    encodings["constructed"] = fastbpe.Encoding("mine", pat_str="[^ ]+| ", mergeable_ranks=ranks, special_tokens={})
    encodings["trained"] = fastbpe.train(TEXTS, 290, special_tokens=["<|endoftext|>"])
    encodings["extended"] = encodings["byte_level"].with_special_tokens({"</s>": 5000})
    return sources, encodings


def other_encodings() -> tuple[dict[str, list[str]], dict[str, fastbpe.Encoding]]:
    write_other_models(Path("models"))
    sources = {path.stem: [f"models/{path.name}"] for path in sorted(Path("models").iterdir())}
    return sources, {name: fastbpe.from_file(path) for name, (path,) in sources.items()}


def write_wrapped(kind: str) -> list[list[int]]:
    """Returns the ids that the wrapped tokenizer gives."""
    if kind == "bpe":
        wrapped = wrap(transformers.PreTrainedTokenizerFast(tokenizer_file="models/byte_level.json", eos_token="<end>"))
        ids = wrapped(TEXTS)["input_ids"]
    else:
        wrapped = wrap(tokenizers.Tokenizer.from_file("models/wordpiece.json"))
        ids = [row.ids for row in wrapped.encode_batch(TEXTS)]
    Path("pickles/wrapped.pickle").write_bytes(pickle.dumps(wrapped, 4))
    return ids


def write_windows() -> None:
    corpus = fastbpe.open_corpus("corpora/wordpiece")
    corpus.folder = "corpora/wordpiece"  # so that the sample opens in any clone
    Path("pickles/windows.pickle").write_bytes(pickle.dumps(corpus.windows(8), 4))


def write_chat() -> None:
    """The Chat holds an Encoding that has a template of its own."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        fastbpe.train(TEXTS, 270, special_tokens=["<end>"]).save(f"{folder}/tokenizer.json")
        template = "{% for m in messages %}{{ note }}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}"
        Path(folder, "tokenizer_config.json").write_text(json.dumps({"eos_token": "<end>", "chat_template": template}))
        Path(folder, "generation_config.json").write_text('{"eos_token_id": 10}')
        encoding = fastbpe.from_pretrained(folder)
    encoding.name = "chat"
    Path("chat.pickle").write_bytes(pickle.dumps(encoding.chat(note="# "), 4))


def write_readers(output: Path) -> None:
    output = output.resolve()
    output.mkdir()
    os.chdir(output)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        for bos in (1, 2):
            fastbpe.corpus.tokenize_texts(["hello world"], f"{folder}/{bos}", bos=bos)
        fastbpe.corpus.mix(f"{folder}/*", "various_markers")
    corpus = fastbpe.open_corpus("various_markers")
    corpus.folder = "various_markers"
    Path("windows.pickle").write_bytes(pickle.dumps(corpus.windows(3), 4))
    bert = fastbpe.from_file(output.parent / "b75a7ab" / "models" / "wordpiece.json")
    Path("template.pickle").write_bytes(pickle.dumps(bert, 4))
    write_chat()
    fastbpe.install_as_tiktoken()
    Path("as_tiktoken.pickle").write_bytes(pickle.dumps(fastbpe.train(TEXTS, 260), 4))


def write_mix_of_uneven_markers(inputs: str, encoding: fastbpe.Encoding) -> None:
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        for format in ("npy", "llmc"):
            fastbpe.corpus.tokenize(inputs, f"{folder}/{format}", encoding, format=format)
        fastbpe.corpus.mix([f"{folder}/npy", f"{folder}/llmc"], "corpora/uneven_mix")


def main(output: Path, kind: str) -> None:
    if kind == "readers":
        return write_readers(output)
    (output / "models").mkdir(parents=True)
    os.chdir(output)
    sources, encodings = {"bpe": bpe_encodings, "others": other_encodings}[kind]()
    Path("pickles").mkdir()
    formats = ["npy", "bin", "megatron", "llmc", "datatrove"]
    expected = {}
    with tempfile.TemporaryDirectory(dir="/tmp") as inputs:
        Path(inputs, "texts.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in TEXTS))
        for number, (name, encoding) in enumerate(encodings.items()):
            Path(f"pickles/{name}.pickle").write_bytes(pickle.dumps(encoding, 4))
            options = {"format": formats[number % len(formats)], "bos": None, "eos": 1, "allowed_special": "all"}
            fastbpe.corpus.tokenize(inputs, f"corpora/{name}", encoding, **options)
            ids = encoding.encode_batch(TEXTS, allowed_special="all")
            expected[name] = {
                "source": sources.get(name),
                "ids": ids,
                "ordinary": encoding.encode_ordinary_batch(TEXTS),
                "decoded": encoding.decode_batch(ids, skip_special=True),
                "attributes": [encoding.name, encoding.n_vocab, encoding.bos_token_id, encoding.eos_token_id],
            }
        if kind == "others":
            write_windows()
            write_mix_of_uneven_markers(inputs, encodings["llama"])
    record = {"texts": TEXTS, "encodings": expected, "wrapped": write_wrapped(kind)}
    Path("expected.json").write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
