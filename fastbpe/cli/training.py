"""The command that trains a tokenizer."""

from __future__ import annotations

import argparse
import itertools
import json
import os
import shlex
import sys
from typing import TYPE_CHECKING

from fastbpe._util import lazy, storage
from fastbpe.cli import files, options
from fastbpe.cli.terminal import counted, visible
from fastbpe.core import Encoding, engine_of, spec_of

if TYPE_CHECKING:
    import pickle
    import tempfile

    from fastbpe._documents import listing, stores
    from fastbpe._formats import saved_folder, saving
    from fastbpe.training import corpus, counting, extending, settings, trainers
else:
    listing = lazy.Module("fastbpe._documents.listing")
    stores = lazy.Module("fastbpe._documents.stores")
    saved_folder = lazy.Module("fastbpe._formats.saved_folder")
    saving = lazy.Module("fastbpe._formats.saving")
    counting = lazy.Module("fastbpe.training.counting")
    extending = lazy.Module("fastbpe.training.extending")
    settings = lazy.Module("fastbpe.training.settings")
    trainers = lazy.Module("fastbpe.training.trainers")
    pickle = lazy.Module("pickle")
    tempfile = lazy.Module("tempfile")

_ROLES = ("bos", "eos", "pad", "unk")


def _is_folder(output: str) -> bool:
    return output.endswith(("/", os.sep)) or os.path.isdir(output)


def _plan(arguments: argparse.Namespace) -> trainers.Training | extending.Extension:
    shared = settings.Settings.of(
        arguments.min_count, arguments.max_token_bytes, arguments.threads, not arguments.quiet
    )
    if arguments.extend is None:
        if arguments.add is not None or arguments.vocab_size is None:
            raise ValueError("Give --vocab-size N for a new vocabulary, or --extend MODEL with --add N.")
        return trainers.Training(
            arguments.vocab_size,
            shared,
            model=arguments.model,
            like=arguments.like,
            pattern=arguments.pattern,
            normalizer=arguments.normalizer,
            special_tokens=arguments.special,
            roles={role: getattr(arguments, f"{role}_token") for role in _ROLES},
            name=arguments.output,
            needs_eos=_is_folder(arguments.output),
        )
    for name in ("vocab_size", "normalizer", "special", *(f"{role}_token" for role in _ROLES)):
        if getattr(arguments, name):
            raise ValueError(f"--extend only adds tokens to a model, as many as --add says. Leave `{name}` out.")
    if arguments.add is None:
        raise ValueError("--extend needs --add N, the number of new tokens.")
    old = options.load_encoding(arguments.extend, arguments.pattern)
    return extending.Extension(old, arguments.add, shared, arguments.output)


def _refuse_inputs_in_output(arguments: argparse.Namespace, own_files: list[str]) -> None:
    """Nothing is read from the output folder, so any text there would be left out."""
    if not os.path.isdir(arguments.output):
        return
    folder = os.path.join(os.path.realpath(arguments.output), "")
    own = set(map(os.path.realpath, own_files))
    local = [name for name in map(stores.locate, arguments.inputs) if not stores.is_remote(name)]
    for found in itertools.chain.from_iterable(listing.expand(local, None)):
        real = os.path.realpath(found.path)
        is_named = found.path in local  # such a file is read wherever it is
        if real.startswith(folder) and real not in own and not is_named:
            raise ValueError(
                f"{found.path} is an input, and is in the output folder. Choose an output folder that holds no inputs."
            )


def _check_output(arguments: argparse.Namespace, untrained: Encoding) -> None:
    """Checks the output before training, which may take long."""
    spec, engine = spec_of(untrained)._replace(name="this tokenizer"), engine_of(untrained)
    paths = [arguments.output]
    if _is_folder(arguments.output):
        paths = [os.path.join(arguments.output, name) for name in saved_folder.files_of(spec, engine.vocabulary)]
        saved_folder.check_folder(arguments.output, spec)
        _refuse_inputs_in_output(arguments, paths)
    elif not os.path.splitext(arguments.output)[1]:
        raise ValueError(f"Cannot tell the format of {arguments.output}. End the name with /, .json or .tiktoken.")
    else:
        saving.content(spec, engine.vocabulary, arguments.output)
    for path in paths:
        if os.path.isfile(path) and not arguments.force:
            raise ValueError(f"{path} exists, and a model may depend on it. Choose another name, or add --force.")
    is_ranks = engine.piece_model is None and not engine.vocabulary.listed and arguments.extend is None
    for text in spec.special_tokens() if is_ranks and paths[0].lower().endswith(".json") else ():
        if len(engine.pieces(text)) == 1:
            raise ValueError(
                f"The special token {text!r} could also be learned from the text, and a tokenizer.json cannot hold "
                f"it twice. Write it as '<|{text}|>'."
            )
    storage.check_output(paths[0])


def _save(encoding: Encoding, output: str) -> None:
    try:
        if _is_folder(output):
            encoding.save_pretrained(output)
        else:
            encoding.save(output)
    except (OSError, ValueError):
        with tempfile.NamedTemporaryFile(prefix="fastbpe-", suffix=".pickle", delete=False) as file:
            pickle.dump(encoding, file)
        print(visible(f"The trained Encoding is kept in {file.name}; pickle.load reads it."), file=sys.stderr)
        raise


def _report(arguments: argparse.Namespace, encoding: Encoding, learned_ids: range, usage: corpus.Usage) -> None:
    spec = spec_of(encoding)
    specials = spec.special_tokens()
    if arguments.json:
        facts = {
            "file": arguments.output,
            "n_vocab": encoding.n_vocab,
            "pattern": spec.pattern if isinstance(spec.pattern, str) else None,
        }
        print(json.dumps({**facts, "special_tokens": specials, "learned_tokens": len(learned_ids), **usage._asdict()}))
        return
    print(visible(f"{arguments.output}: {counted(encoding.n_vocab, 'token')}"))
    named = {*arguments.special, *(getattr(arguments, f"{role}_token") for role in _ROLES)}
    for text, token in specials.items():
        if text in named or (arguments.extend is None and arguments.like is None):
            print(visible(f"  {token} {text}"))
    unused = f"{usage.unused_tokens:,} of the {len(learned_ids):,} {'new' if arguments.extend else 'ordinary'} tokens"
    print(f"On the training text: {usage.bytes_per_token:.2f} bytes for each token, and {unused} are unused.")
    if arguments.output.lower().endswith(".tiktoken") and not arguments.quiet:
        pattern = arguments.pattern or (spec.pattern if arguments.extend or arguments.like else "o200k_base")
        remedy = f"--pattern {shlex.quote(str(pattern))}"
        print(visible(f"A rank file holds no pattern and no special tokens. Load it with {remedy}."), file=sys.stderr)


def train(arguments: argparse.Namespace) -> None:
    """Learn a tokenizer from files, or add tokens to one."""
    plan = _plan(arguments)
    _check_output(arguments, plan.untrained())
    text = plan.read(counting.Files(*files.find(arguments.inputs, arguments, output=arguments.output)))
    encoding, learned_ids = plan.learn(text)
    _save(encoding, arguments.output)
    _report(arguments, encoding, learned_ids, text.usage(encoding, learned_ids))


def add_commands(commands: options.Commands) -> None:
    parser = options.add_command(commands, train)
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="files, folders or globs; - for standard input")
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="FILE|FOLDER/",
        help="a folder for transformers, a .json for tokenizers, or a .tiktoken",
    )
    parser.add_argument("--force", action="store_true", help="replace the output if it exists")
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--model", choices=("bpe", "wordpiece", "unigram"), help="default: bpe")
    kind.add_argument("--like", metavar="MODEL", help="learn a new vocabulary for this model's pipeline")
    kind.add_argument("--extend", metavar="MODEL", help="add tokens to this BPE model")
    parser.add_argument(
        "--vocab-size",
        type=files.amount,
        metavar="N",
        help="the number of tokens, including the alphabet and the special tokens",
    )
    parser.add_argument("--add", type=files.amount, metavar="N", help="the number of new tokens, with --extend")
    parser.add_argument("--pattern", help="the split pattern: a regex or a name (default for BPE: o200k_base)")
    parser.add_argument(
        "--normalizer", action="append", choices=("NFC", "NFKC", "lowercase"), help="may be repeated (default: none)"
    )
    parser.add_argument(
        "--special", action="append", default=[], metavar="TOKEN", help="a special token; may be repeated"
    )
    for role in _ROLES:
        parser.add_argument(f"--{role}-token", metavar="TOKEN", help="the special token for this role")
    parser.add_argument(
        "--min-count",
        type=files.amount,
        default=1,
        metavar="N",
        help="make no token of a pair or a substring that occurs fewer times (default: 1)",
    )
    parser.add_argument("--max-token-bytes", type=files.amount, metavar="N", help="the length limit of a token")
    parser.add_argument("--threads", type=files.amount, metavar="N", help="default: all cores")
    options.add_json(parser)
    options.add_quiet(parser)
    files.add_reading(parser)
