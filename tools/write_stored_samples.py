"""Writes a pickle and a corpus of each kind of tokenizer, for tests/stored/.

Run it with the release that is to be recorded on the path:

    PYTHONPATH=path/to/release python tools/write_stored_samples.py tests/stored/NAME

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


def write_models(folder: Path) -> None:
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

    model = io.BytesIO()
    options = {"normalization_rule_name": "identity", "remove_extra_whitespaces": False, "byte_fallback": True}
    options |= {"model_type": "bpe", "vocab_size": 340, "user_defined_symbols": ["<tool>"], "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(TEXTS), model_writer=model, **options)
    (folder / "pieces.model").write_bytes(model.getvalue())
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


def main(output: Path) -> None:
    (output / "models").mkdir(parents=True)
    os.chdir(output)
    write_models(Path("models"))
    sources = {path.stem: [f"models/{path.name}"] for path in sorted(Path("models").iterdir())}
    sources["regex"] = [*sources["ranks"], r"\p{L}+|\s+|[\s\S]"]
    sources["ranks"].append("gpt2")
    encodings = {name: fastbpe.from_file(path, pattern=(*rest, None)[0]) for name, (path, *rest) in sources.items()}
    ranks = encodings["ranks"]._mergeable_ranks
    encodings["constructed"] = fastbpe.Encoding("mine", pat_str="[^ ]+| ", mergeable_ranks=ranks, special_tokens={})
    encodings["trained"] = fastbpe.train(TEXTS, 290, special_tokens=["<|endoftext|>"])
    encodings["extended"] = encodings["byte_level"].with_special_tokens({"</s>": 5000})

    Path("pickles").mkdir()
    formats, expected = ["npy", "bin", "megatron", "llmc"], {}
    with tempfile.TemporaryDirectory(dir="/tmp") as inputs:
        Path(inputs, "texts.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in TEXTS))
        for number, (name, encoding) in enumerate(encodings.items()):
            Path(f"pickles/{name}.pickle").write_bytes(pickle.dumps(encoding, 4))
            options = {"format": formats[number % 4], "bos": None, "eos": 1, "allowed_special": "all"}
            fastbpe.corpus.tokenize(inputs, f"corpora/{name}", encoding, **options)
            ids = encoding.encode_batch(TEXTS, allowed_special="all")
            expected[name] = {
                "source": sources.get(name),
                "ids": ids,
                "ordinary": encoding.encode_ordinary_batch(TEXTS),
                "decoded": encoding.decode_batch(ids, skip_special=True),
                "attributes": [encoding.name, encoding.n_vocab, encoding.bos_token_id, encoding.eos_token_id],
            }
    wrapped = wrap(transformers.PreTrainedTokenizerFast(tokenizer_file="models/byte_level.json", eos_token="<end>"))
    Path("pickles/wrapped.pickle").write_bytes(pickle.dumps(wrapped, 4))
    record = {"texts": TEXTS, "encodings": expected, "wrapped": wrapped(TEXTS)["input_ids"]}
    Path("expected.json").write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
