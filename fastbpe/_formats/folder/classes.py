"""What each tokenizer class of transformers adds to a model's files. This is the one table of classes.

A class that is not listed here adds nothing, so fastbpe follows the file.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple


class ClassTemplate(NamedTuple):
    """The tokens around one text and around a pair, in the notation of `class_templates.py`."""

    single: str
    pair: str
    processor: Literal["TemplateProcessing", "BertProcessing", "RobertaProcessing"] = "TemplateProcessing"


class TokenizerClass(NamedTuple):
    name: str = ""  # empty if the folder names neither a class nor a type of model
    tokens: Mapping[str, str] = {}  # by role, for the roles that the settings leave out
    mask_strips_left: bool = False  # a mask token that is new takes the white space before it
    padding_side: Literal["left", "right"] = "right"
    template: ClassTemplate | None = None  # it replaces the file's
    other_template: tuple[str, object, ClassTemplate] | None = None  # used instead if this setting has this value
    language: str = ""  # the default of src_lang, in a class whose template has a language token
    # Whether add_bos_token and add_eos_token override a tokenizer.json. transformers 4 applies them, and 5 loses them.
    markers_by_setting: bool = False
    adds_bos: bool = False  # unless the settings say otherwise
    # How add_prefix_space is applied. With "refused", the file must already agree with the setting.
    prefix_space: Literal["ignored", "byte_level", "metaspace", "legacy_metaspace", "refused"] = "ignored"
    # The settings that decide the normalizer or the pre-tokenizer.
    step_settings: tuple[str, ...] = ()
    always_lowers: bool = False
    unknown_by_setting: bool = False  # unk_token overrides the one in the file's model
    end_of_word: str = ""  # decoding turns this suffix into a space
    # The steps that the class puts around a vocab.txt, a vocab.json or a SentencePiece model. Empty if unknown.
    # vocab_rules.py has the names for the first two. For the last, "pieces" keeps sentencepiece's own ids, and
    # class_pieces.py has the other names.
    steps: str = ""
    is_generic: bool = False  # it is transformers' own class for any file
    is_overruled: bool = False  # the type of the model makes transformers 5 load the file with its generic class
    is_refused: bool = False  # it tokenizes in Python, with steps that no file describes


def _roles(**tokens: str) -> dict[str, str]:
    return {f"{role}_token": text for role, text in tokens.items()}


_END = "<|endoftext|>"
_BRACKETS = _roles(unk="[UNK]", sep="[SEP]", pad="[PAD]", cls="[CLS]", mask="[MASK]")
_BRACKETS_AS_MARKERS = _BRACKETS | _roles(bos="[CLS]", eos="[SEP]")
_FAIRSEQ_NO_MASK = _roles(bos="<s>", eos="</s>", unk="<unk>", sep="</s>", pad="<pad>", cls="<s>")
_FAIRSEQ = _FAIRSEQ_NO_MASK | _roles(mask="<mask>")
_LLAMA_TOKENS = _roles(bos="<s>", eos="</s>", unk="<unk>")
_T5_TOKENS = _roles(eos="</s>", unk="<unk>", pad="<pad>")
_XLNET_TOKENS = _FAIRSEQ | _roles(sep="<sep>", cls="<cls>")

_BERT_ROWS = ClassTemplate("cls A sep", "cls A sep B:1 sep:1", "BertProcessing")
_ROBERTA_ROWS = ClassTemplate("cls A sep", "cls A sep sep B sep", "RobertaProcessing")
_FAIRSEQ_ROWS = ClassTemplate("bos A eos", "bos A eos eos B eos")
_T5_ROWS = ClassTemplate("A eos", "A eos B eos")
_LANGUAGE_FIRST = ClassTemplate("language A eos", "language A B eos")
_LANGUAGE_LAST = ClassTemplate("A eos language", "A B eos language")

_BERT = TokenizerClass(
    tokens=_BRACKETS,
    template=_BERT_ROWS,
    step_settings=("do_lower_case", "strip_accents", "tokenize_chinese_chars"),
    unknown_by_setting=True,
    steps="bert",
)
_GPT2 = TokenizerClass(tokens=_roles(bos=_END, eos=_END, unk=_END), prefix_space="byte_level", steps="gpt2")
_ROBERTA = _GPT2._replace(tokens=_FAIRSEQ, template=_ROBERTA_ROWS)
_QWEN2 = TokenizerClass(tokens=_roles(eos=_END, unk=_END, pad=_END), prefix_space="refused", steps="qwen2")
_LLAMA = TokenizerClass(
    tokens=_LLAMA_TOKENS, padding_side="left", markers_by_setting=True, prefix_space="legacy_metaspace", steps="pieces"
)
_GEMMA = TokenizerClass(
    tokens=_roles(bos="<bos>", eos="<eos>", unk="<unk>", pad="<pad>", mask="<mask>"),
    padding_side="left",
    markers_by_setting=True,
    steps="pieces",
)
_ALBERT = TokenizerClass(
    tokens=_BRACKETS_AS_MARKERS | _roles(unk="<unk>", pad="<pad>"),
    template=_BERT_ROWS,
    prefix_space="refused",
    step_settings=("do_lower_case", "keep_accents"),
    steps="albert",
)
_XLM_ROBERTA = TokenizerClass(tokens=_FAIRSEQ, template=_FAIRSEQ_ROWS, prefix_space="refused", steps="xlm_roberta")
_MBART = TokenizerClass(tokens=_FAIRSEQ, mask_strips_left=True, template=_LANGUAGE_LAST, language="en_XX")

# By the name of the class, without "Tokenizer". A row may have several names.
_ROWS = {
    "PreTrained TokenizersBackend PythonBackend Bloom": TokenizerClass(is_generic=True),
    # WordPiece
    "Bert DistilBert Electra LayoutLM LayoutLMv2 Lxmert MobileBert SqueezeBert": _BERT,
    "ConvBert": _BERT._replace(step_settings=(), unknown_by_setting=False),
    "DPRContextEncoder DPRQuestionEncoder DPRReader": _BERT._replace(always_lowers=True),
    "Funnel": _BERT._replace(
        tokens=_XLNET_TOKENS, template=ClassTemplate("cls:2 A sep", "cls:2 A sep B:1 sep:1"), steps=""
    ),
    "MPNet": _BERT._replace(tokens=_FAIRSEQ | _roles(unk="[UNK]"), mask_strips_left=True, template=_ROBERTA_ROWS),
    "Splinter": _BERT._replace(
        tokens=_BRACKETS | _roles(question="[QUESTION]"),
        template=ClassTemplate("cls A sep", "cls A question '.' sep B:1 sep:1"),
        other_template=("padding_side", "left", ClassTemplate("cls A sep", "cls A sep B:1 question '.' sep:1")),
        steps="",
    ),
    # Byte-level BPE
    "GPT2 CodeGen": _GPT2,
    "GPTNeoX": _GPT2._replace(tokens={**_GPT2.tokens, "pad_token": "<|padding|>"}, markers_by_setting=True, steps=""),
    "Whisper": _GPT2._replace(template=ClassTemplate("transcript A eos", "transcript A B:1 eos:1")),
    "Roberta Bart LED Longformer Mvp": _ROBERTA,
    "LayoutLMv3 Luke": _ROBERTA._replace(steps=""),
    "Blenderbot": _GPT2._replace(tokens=_FAIRSEQ, mask_strips_left=True, steps=""),
    # transformers 5 gives DeBERTa's pairs a second [SEP], which the model was not trained with. So the file decides.
    "Deberta": _GPT2._replace(tokens=_BRACKETS_AS_MARKERS, steps=""),
    "Qwen2": _QWEN2,
    "Qwen3_5": _QWEN2._replace(steps="qwen3.5"),
    "Cohere": TokenizerClass(
        tokens=_roles(
            bos="<BOS_TOKEN>",
            eos="<|END_OF_TURN_TOKEN|>",
            unk="<UNK>",
            sep="<SEP>",
            pad="<PAD>",
            cls="<CLS>",
            mask="<MASK_TOKEN>",
        ),
        padding_side="left",
        markers_by_setting=True,
        prefix_space="refused",
    ),
    "Nougat": TokenizerClass(tokens=_LLAMA_TOKENS | _roles(pad="<pad>"), template=ClassTemplate("bos A eos", "A B:1")),
    "CLIP": TokenizerClass(
        tokens=_roles(bos="<|startoftext|>", eos=_END, unk=_END, pad=_END),
        template=ClassTemplate("bos A eos", "bos A eos eos B eos"),
        end_of_word="</w>",
        steps="clip",
    ),
    # BPE on characters
    "Llama": _LLAMA,
    "CodeLlama": _LLAMA._replace(adds_bos=True, prefix_space="metaspace"),
    "Gemma": _GEMMA,
    "Siglip2": _GEMMA._replace(always_lowers=True, steps=""),
    "Ergo": _GEMMA._replace(tokens=_roles(bos="<bos>", eos="<ctrl100>", unk="<unk>", pad="<pad>"), steps=""),
    "Tipsv2": TokenizerClass(tokens=_roles(unk="<unk>", pad="<pad>"), step_settings=("do_lower_case",)),
    "Herbert": TokenizerClass(
        tokens=_roles(unk="<unk>", sep="</s>", pad="<pad>", cls="<s>", mask="<mask>"), template=_BERT_ROWS
    ),
    "Reformer": TokenizerClass(tokens=_roles(eos="</s>", unk="<unk>")),
    "Nllb": _MBART._replace(
        template=_LANGUAGE_FIRST, other_template=("legacy_behaviour", True, _LANGUAGE_LAST), language="eng_Latn"
    ),
    "SeamlessM4T": TokenizerClass(tokens=_FAIRSEQ_NO_MASK, template=_LANGUAGE_FIRST, language="__eng__"),
    # Unigram
    "T5 MT5": TokenizerClass(tokens=_T5_TOKENS, template=_T5_ROWS, steps="t5"),
    "Lasr Udop": TokenizerClass(tokens=_T5_TOKENS, template=_T5_ROWS),
    "VideoPrism": TokenizerClass(tokens=_T5_TOKENS),
    "Pegasus": TokenizerClass(tokens=_T5_TOKENS | _roles(mask="<mask_2>"), template=ClassTemplate("A eos", "A B eos")),
    "Albert FNet": _ALBERT,
    "RemBert": _ALBERT._replace(steps=""),
    "DebertaV2": _ALBERT._replace(
        tokens=_BRACKETS_AS_MARKERS, step_settings=("do_lower_case", "split_by_punct"), steps="deberta"
    ),
    "BigBird": TokenizerClass(
        tokens=_BRACKETS | _LLAMA_TOKENS | _roles(pad="<pad>"),
        mask_strips_left=True,
        template=_BERT_ROWS,
        prefix_space="refused",
    ),
    "XLMRoberta": _XLM_ROBERTA,
    "Camembert LayoutXLM": _XLM_ROBERTA._replace(mask_strips_left=True, steps=""),
    "Barthez": _XLM_ROBERTA._replace(mask_strips_left=True, template=None, steps=""),
    "XGLM": _XLM_ROBERTA._replace(
        tokens=_FAIRSEQ_NO_MASK, template=ClassTemplate("eos A", "eos A eos eos B"), steps=""
    ),
    "XLNet": TokenizerClass(
        tokens=_XLNET_TOKENS,
        padding_side="left",
        template=ClassTemplate("A sep cls:2", "A sep B:1 sep:1 cls:2"),
        prefix_space="refused",
        step_settings=("do_lower_case",),
    ),
    "MBart": _MBART,
    "MBart50": _MBART._replace(template=_LANGUAGE_FIRST),
    """
    Bartpho BertGeneration BertJapanese Bertweet BioGpt BlenderbotSmall ByT5 CTRL Canine Clvp Cpm CpmAnt Dia Esm FSMT
    FastSpeech2Conformer Flaubert GPTNeoXJapanese GPTSw3 M2M100 Marian Mgpstr MyT5 PLBart Perceiver Phobert Pop2Piano
    ProphetNet Rag RoCBert RoFormer Siglip Speech2Text SpeechT5 Tapas Vits Wav2Vec2CTC Wav2Vec2PhonemeCTC XLM
    """: TokenizerClass(is_refused=True),
}
CLASSES = {name: row._replace(name=f"{name}Tokenizer") for names, row in _ROWS.items() for name in names.split()}
