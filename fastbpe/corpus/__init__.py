"""From files of text to files of token ids, and from those to a training run."""

from fastbpe._documents.documents import read_documents
from fastbpe.corpus.job import Summary, tokenize, tokenize_texts
from fastbpe.corpus.mixing.job import MixSummary, SourceShare, mix
from fastbpe.corpus.reader import Corpus, Windows, open_corpus
from fastbpe.corpus.verification import verify

__all__ = [
    "Corpus", "MixSummary", "SourceShare", "Summary", "Windows", "mix", "open_corpus", "read_documents", "tokenize",
    "tokenize_texts", "verify",
]  # fmt: skip
