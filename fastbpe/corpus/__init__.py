"""From files of text or conversations to files of token ids, and from those to a training run."""

from fastbpe._documents.documents import read_documents
from fastbpe._rows.pack import collate_flat, collate_padded
from fastbpe.corpus.export import PackSummary, pack
from fastbpe.corpus.job import Summary, tokenize, tokenize_texts
from fastbpe.corpus.mixing.job import MixSummary, SourceShare, mix
from fastbpe.corpus.packing.rows import BoundedWindows, PackedRows
from fastbpe.corpus.reader import Corpus, Windows, open_corpus
from fastbpe.corpus.verification import verify

__all__ = [
    "BoundedWindows", "Corpus", "MixSummary", "PackSummary", "PackedRows", "SourceShare", "Summary", "Windows",
    "collate_flat", "collate_padded", "mix", "open_corpus", "pack", "read_documents", "tokenize", "tokenize_texts",
    "verify",
]  # fmt: skip
