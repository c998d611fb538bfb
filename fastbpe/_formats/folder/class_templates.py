"""The template of a model whose folder names a class, or asks for BOS or EOS.

In a `ClassTemplate`, A and B are the texts, and a number after a colon is a type id. Any other word is a role such
as `cls`, a token in quotes, `language` for the token of src_lang, or `transcript` for Whisper's first tokens.
"""

from __future__ import annotations

from collections.abc import Mapping

from fastbpe._formats.folder.classes import TokenizerClass
from fastbpe._formats.folder.settings import TOKENIZER, Settings, text_of
from fastbpe._spec import Spec
from fastbpe._spec.template import FIRST_TEXT, SECOND_TEXT, Row, Rows, Separators, Slot, Template

# Whisper's settings give a language by its code, or by one of its English names.
_WHISPER_LANGUAGES = """
    af=afrikaans am=amharic ar=arabic as=assamese az=azerbaijani ba=bashkir be=belarusian bg=bulgarian bn=bengali
    bo=tibetan br=breton bs=bosnian ca=catalan,valencian cs=czech cy=welsh da=danish de=german el=greek en=english
    es=spanish,castilian et=estonian eu=basque fa=persian fi=finnish fo=faroese fr=french gl=galician gu=gujarati
    ha=hausa haw=hawaiian he=hebrew hi=hindi hr=croatian ht=haitian_creole,haitian hu=hungarian hy=armenian
    id=indonesian is=icelandic it=italian ja=japanese jw=javanese ka=georgian kk=kazakh km=khmer kn=kannada ko=korean
    la=latin lb=luxembourgish,letzeburgesch ln=lingala lo=lao lt=lithuanian lv=latvian mg=malagasy mi=maori
    mk=macedonian ml=malayalam mn=mongolian mr=marathi ms=malay mt=maltese my=myanmar,burmese ne=nepali nl=dutch,flemish
    nn=nynorsk no=norwegian oc=occitan pa=punjabi,panjabi pl=polish ps=pashto,pushto pt=portuguese
    ro=romanian,moldavian,moldovan ru=russian sa=sanskrit sd=sindhi si=sinhala,sinhalese sk=slovak sl=slovenian sn=shona
    so=somali sq=albanian sr=serbian su=sundanese sv=swedish sw=swahili ta=tamil te=telugu tg=tajik th=thai tk=turkmen
    tl=tagalog tr=turkish tt=tatar uk=ukrainian ur=urdu uz=uzbek vi=vietnamese yi=yiddish yo=yoruba yue=cantonese
    zh=chinese,mandarin
"""


def _whisper_code(language: str) -> str:
    for entry in _WHISPER_LANGUAGES.split():
        code, _, names = entry.partition("=")
        if language.replace(" ", "_") in names.split(","):
            return code
    return language


def _transcript_tokens(settings: Settings) -> list[str]:
    names = ["startoftranscript"]
    if language := settings.option("language", str):
        names.append(_whisper_code(language.lower()))
    if task := settings.option("task", str):
        names.append(task)
    if not settings.option("predict_timestamps", bool):
        names.append("notimestamps")
    return [f"<|{name}|>" for name in names]


def _language_token(settings: Settings, default: str) -> str:
    language: str = settings.option("src_lang", str) or default
    has_underscores = default.startswith("__")
    return f"__{language}__" if has_underscores and "__" not in language else language


def _texts_of(word: str, tokenizer_class: TokenizerClass, settings: Settings) -> list[str]:
    if word == "transcript":
        return _transcript_tokens(settings)
    if word == "language":
        return [_language_token(settings, tokenizer_class.language)]
    if word.startswith("'"):
        return [word.strip("'")]
    return [text_of(settings.token_for(f"{word}_token", tokenizer_class.tokens[f"{word}_token"]))]


def _row(notation: str, tokenizer_class: TokenizerClass, settings: Settings, ids: Mapping[str, int]) -> Row:
    row = []
    for item in notation.split():
        word, _, digits = item.partition(":")
        type_id = int(digits or 0)
        if word in ("A", "B"):
            row.append(Slot(FIRST_TEXT if word == "A" else SECOND_TEXT, type_id))
            continue
        for text in _texts_of(word, tokenizer_class, settings):
            if text not in ids:
                raise ValueError(
                    f"its class, {tokenizer_class.name}, puts the token {text!r:.60} beside each text, and a "
                    "vocabulary without it is not supported. Correct src_lang, language or the class in the settings."
                )
            row.append(Slot(ids[text], type_id, text))
    return tuple(row)


def _ids_in_rows(template: Template) -> list[list[tuple[int, int]]]:
    return [[(slot.id, slot.type_id) for slot in template.row(texts) or ()] for texts in (1, 2)]


def _class_template(
    spec: Spec, tokenizer_class: TokenizerClass, settings: Settings, ids: Mapping[str, int]
) -> Template:
    rows = tokenizer_class.template
    if tokenizer_class.other_template:
        name, value, other = tokenizer_class.other_template
        in_effect = settings[TOKENIZER] | {"padding_side": spec.padding_side}
        rows = other if in_effect.get(name) == value else rows
    assert rows is not None
    single = _row(rows.single, tokenizer_class, settings, ids)
    if rows.processor == "TemplateProcessing":
        template = Template((Rows(single, _row(rows.pair, tokenizer_class, settings, ids)),))
    elif rows.processor == "BertProcessing":
        template = Template((Separators(single[0], single[-1]),))
    else:
        template = Template((Separators.of_roberta(single[0], single[-1]),))
    # The file's own form of the same rows also says how to trim offsets.
    return spec.template if _ids_in_rows(template) == _ids_in_rows(spec.template) else template


def _marker_template(
    spec: Spec, tokenizer_class: TokenizerClass, settings: Settings, ids: Mapping[str, int]
) -> Template:
    has_bos = bool(spec.template.before)
    has_eos = bool(spec.template.after)
    adds_bos = settings.option("add_bos_token", bool, has_bos or tokenizer_class.adds_bos)
    adds_eos = settings.option("add_eos_token", bool, has_eos)
    if (adds_bos, adds_eos) == (has_bos, has_eos):
        return spec.template
    markers = (spec.bos_token_id, spec.eos_token_id)
    slots: dict[int | None, Slot] = {token: Slot(token, text=text) for text, token in ids.items() if token in markers}
    bos = slots.get(spec.bos_token_id) if adds_bos else None
    eos = slots.get(spec.eos_token_id) if adds_eos else None
    return Template.around_each_text(bos, eos)


def template_for(
    spec: Spec, tokenizer_class: TokenizerClass, settings: Settings, ids: Mapping[str, int], *, file_has_one: bool
) -> Template:
    """Returns the template that applies. `file_has_one` says whether the file's format can hold a template."""
    if tokenizer_class.template and not (file_has_one and tokenizer_class.is_overruled):
        return _class_template(spec, tokenizer_class, settings, ids)
    if tokenizer_class.markers_by_setting or not file_has_one:
        return _marker_template(spec, tokenizer_class, settings, ids)
    return spec.template
