"""Folders that each tokenizer class of transformers has saved around a tiny vocabulary, with random settings."""

import functools
import io
import json
import shutil
import string

import sentencepiece
import tokenizers
import transformers

from fastbpe._formats.folder.classes import CLASSES
from fastbpe._formats.folder.model_types import CLASS_OF_TYPE

WORDS = ["the", "The", "other", "text", "TEXT", "it", "reads", "12", "."]
LANGUAGES = ["en_XX", "de_DE", "eng_Latn", "deu_Latn", "__eng__", "__deu__", "__fra__"]
WHISPER = ["startoftranscript", "en", "zh", "de", "translate", "transcribe", "notimestamps"]
# transformers 5 no longer has these names.
SUPPORTED = [name for name, row in CLASSES.items() if not (row.is_refused or row.is_generic or name == "MT5")]
# These take words with their boxes or entities, so only their backend can be given a text.
_NEEDS_MORE_THAN_TEXT = ("LayoutLMv2", "LayoutLMv3", "LayoutXLM", "Udop", "DPRReader")


def _special_texts(name):
    roles = CLASSES[name].tokens
    first = ["<s>", "<pad>", "</s>", "<unk>"] if "<s>" in roles.values() else ["<pad>", "</s>", "<unk>"]
    return list(dict.fromkeys([*first, *roles.values(), "<other>", *LANGUAGES, *(f"<|{one}|>" for one in WHISPER)]))


def _trained_bpe(name, pre_tokenizer, **options):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizer
    trainer = tokenizers.trainers.BpeTrainer(special_tokens=_special_texts(name), show_progress=False, **options)
    tokenizer.train_from_iterator([" ".join(WORDS * 2), *WORDS, " ".join(WORDS).lower()], trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], list(map(tuple, model["merges"]))


def _vocabulary(name):
    """Returns the arguments of the class's constructor."""
    row, steps = CLASSES[name], tokenizers.pre_tokenizers
    characters = [*string.ascii_letters, *"12.|"]
    if row.steps == "bert" or "strip_accents" in row.step_settings:
        tokens = dict.fromkeys([*_special_texts(name), *WORDS, *characters, *(f"##{c}" for c in characters)])
        return {"vocab": {text: token for token, text in enumerate(tokens)}}
    if name in ("CLIP", "Herbert"):
        vocab, merges = _trained_bpe(name, steps.BertPreTokenizer(), end_of_word_suffix="</w>")
    elif row.prefix_space == "byte_level" or name in ("Qwen2", "Qwen3_5", "Cohere", "Nougat"):
        vocab, merges = _trained_bpe(name, steps.ByteLevel(False), initial_alphabet=steps.ByteLevel.alphabet())
    elif row.markers_by_setting or name in ("Tipsv2", "Reformer", "Nllb", "SeamlessM4T"):
        vocab, merges = _trained_bpe(name, steps.Metaspace(), initial_alphabet=characters)
        vocab |= {f"<0x{byte:02X}>": len(vocab) + byte for byte in range(256)}
    else:
        tokens = dict.fromkeys(["\u2581", *characters, *(f"\u2581{word}" for word in WORDS)])
        specials = [(text, 0.0) for text in _special_texts(name)]
        return {"vocab": specials + [(text, -2.0 - place / 64) for place, text in enumerate(tokens)]}
    return {"vocab": vocab, "merges": merges}


def save_class(name, folder):
    getattr(transformers, f"{name}Tokenizer")(**_vocabulary(name)).save_pretrained(folder)
    return folder


@functools.cache
def _unigram_model(controls):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([" ".join(WORDS), " ".join(WORDS).lower(), string.ascii_letters]),
        model_writer=model,
        vocab_size=70,
        hard_vocab_limit=False,
        minloglevel=2,
        **dict(controls),
    )
    return model.getvalue()


def save_pieces(name, folder):
    """Writes only a SentencePiece model and the name of the class, with the ids that the class's models have."""
    file, controls = {
        "T5": ("spiece.model", {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}),
        "Albert": ("spiece.model", {"pad_id": 0, "unk_id": 1, "bos_id": -1, "eos_id": -1}),
        "DebertaV2": ("spm.model", {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3, "unk_piece": "[UNK]"}),
        "XLMRoberta": ("sentencepiece.bpe.model", {}),
    }[name]
    if name == "Albert":
        controls["control_symbols"] = "[CLS],[SEP],[MASK]"
    elif name == "DebertaV2":
        controls |= {"pad_piece": "[PAD]", "bos_piece": "[CLS]", "eos_piece": "[SEP]"}
    folder.mkdir()
    (folder / file).write_bytes(_unigram_model(tuple(controls.items())))
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": f"{name}Tokenizer"}))
    return folder


def _edit_json(path, edit):
    content = json.loads(path.read_text("utf-8"))
    edit(content)
    path.write_text(json.dumps(content), "utf-8")


def _change_settings(rng, name, settings):
    row = CLASSES[name]
    choices = {"padding_side": ["left", "right"], "truncation_side": ["left", "right"], "pad_token": ["<other>"]}
    choices |= dict.fromkeys(row.step_settings, (False, True))
    if row.prefix_space != "ignored":
        choices["add_prefix_space"] = [False, True]
    if row.language:
        choices["src_lang"] = [language for language in LANGUAGES if len(language) == len(row.language)]
    if name == "Nllb":
        choices["legacy_behaviour"] = [False, True]
    if row.unknown_by_setting:
        choices["unk_token"] = ["<other>"]
    if row.template and row.template.processor != "TemplateProcessing" and name not in ("Albert", "FNet", "Herbert"):
        choices["sep_token"] = ["<other>"]
    if name == "Whisper":
        choices |= {"language": ["de", "Chinese"], "task": ["translate"], "predict_timestamps": [True]}
    for role in row.tokens:
        if rng.random() < 0.3:
            settings.pop(role, None)
    for key, values in choices.items():
        if rng.random() < 0.3:
            settings[key] = rng.choice(values)
    if not row.tokens.get("pad_token"):
        settings["pad_token"] = "<other>"


def vary(rng, name, source, folder):
    """Copies a folder, and changes its settings, the type of its model and the template in its file."""
    shutil.copytree(source, folder)
    _edit_json(folder / "tokenizer_config.json", lambda settings: _change_settings(rng, name, settings))
    if not (folder / "tokenizer.json").exists():
        return folder
    # transformers 5 sets the template of these two, and then drops it again if the file has none.
    if CLASSES[name].template and name not in ("FNet", "RemBert") and rng.random() < 0.3:
        _edit_json(folder / "tokenizer.json", lambda content: content.update(post_processor=None))
    if rng.random() < 0.2:
        side = rng.choice(["Left", "Right"])
        padding = {"strategy": "BatchLongest", "direction": side, "pad_id": 0, "pad_type_id": 0, "pad_token": "<pad>"}
        _edit_json(folder / "tokenizer.json", lambda content: content.update(padding=padding))
    types = [model_type for model_type, row in CLASS_OF_TYPE.items() if row is CLASSES[name]]
    if types and rng.random() < 0.2:
        (folder / "config.json").write_text(json.dumps({"model_type": types[0]}))
    return folder


def random_texts(rng, count):
    return [" ".join(rng.choices(WORDS, k=rng.randint(1, 9))) for _ in range(count)]


def padded_ids(name, folder, texts, pairs, max_length):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    call = transformers.TokenizersBackend.__call__ if name in _NEEDS_MORE_THAN_TEXT else type(tokenizer).__call__
    if name in _NEEDS_MORE_THAN_TEXT:
        tokenizer.__class__ = transformers.TokenizersBackend
    return call(tokenizer, texts, pairs, padding=True, truncation=True, max_length=max_length)["input_ids"]
