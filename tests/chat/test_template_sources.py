"""Where a chat template comes from, and where it goes."""

import copy
import json
import pickle
import re
from pathlib import Path

import conversations
import encoder_models
import gguf_files
import pytest
import real_models
import resources
import transformers
from conversations import CHATML, TOOLS, assistant, outcome, system, user
from support import run_command, run_python

import fastbpe
from fastbpe.chat.rendering.template import Template
from fastbpe.corpus.shards.manifest import fingerprint

TALK = [system("Be brief."), user("Café 12, 中文 🦊?"), assistant("Yes."), user(" Why?")]
TOKENS = "{{ bos_token }}|{{ eos_token }}|{{ unk_token }}|{{ pad_token }}|{{ image_token }}"


@pytest.fixture
def folder(tmp_path):
    conversations.tokenizer_with(["<|im_start|>", "<|im_end|>", "<think>", "<other>", "  "]).save_pretrained(tmp_path)
    return tmp_path


def change_settings(folder, **changes):
    path = folder / "tokenizer_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def assert_same_as_transformers(folder, name=None, **options):
    reference = transformers.AutoTokenizer.from_pretrained(folder)
    expected = reference.apply_chat_template(TALK, chat_template=name, **options)["input_ids"]
    for encoding in (fastbpe.from_pretrained(folder), fastbpe.from_transformers(reference)):
        assert encoding.chat(name).encode(TALK, **options) == expected


def test_from_the_hub(online):
    assert_same_as_transformers(resources.ON_HUB["smollm2"], add_generation_prompt=True)
    assert fastbpe.from_pretrained(resources.ON_HUB["smollm2"]).chat().stop_token_ids == [2]


def test_the_files_of_a_folder_in_their_order(folder):
    (folder / "chat_template.json").write_text(json.dumps({"chat_template": "{{ 'of the processor' }}"}))
    assert fastbpe.from_pretrained(folder).chat().render(TALK) == "of the processor"
    change_settings(folder, chat_template=TOKENS, image_token="<other>", pad_token=None)
    assert_same_as_transformers(folder)
    named = [{"name": name, "template": name + CHATML} for name in ("default", "tool_use", "rag")]
    change_settings(folder, chat_template=named)
    for step in range(2):
        assert_same_as_transformers(folder)
        assert_same_as_transformers(folder, tools=TOOLS)
        assert_same_as_transformers(folder, "rag", tools=TOOLS)
        (folder / "chat_template.jinja").write_bytes(b"{{ 1 }}\r\n" + CHATML.encode())
        (folder / "additional_chat_templates").mkdir(exist_ok=True)
        (folder / "additional_chat_templates" / "rag.jinja").write_text(f"{{{{ {step} }}}}")
    assert fastbpe.from_pretrained(folder).chat("rag").render(TALK) == "1"
    with pytest.raises(ValueError, match=r"neither Jinja text nor .* \['default', 'rag'\]"):
        fastbpe.from_pretrained(folder).chat("rga")


def test_a_later_load_notices_a_changed_template(tmp_path):
    (tmp_path / "tokenizer.json").write_bytes(resources.model_file("smollm2").read_bytes())
    (tmp_path / "additional_chat_templates").mkdir()
    for name, text in (("chat_template", "a"), ("chat_template", "b"), ("additional_chat_templates/tool_use", "c")):
        (tmp_path / f"{name}.jinja").write_text(f"{{{{ '{text}' }}}}")
        assert [fastbpe.from_pretrained(tmp_path).chat().render(TALK, tools=[]) for _ in range(2)] == [text, text]


def test_the_default_tokens_of_a_class(tmp_path):
    (tmp_path / "tokenizer.model").write_bytes(resources.model_file("mistral_v1").read_bytes())
    settings = {"tokenizer_class": "LlamaTokenizer", "chat_template": TOKENS}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    assert fastbpe.from_pretrained(tmp_path).chat().render(TALK) == "<s>|</s>|<unk>||"


@pytest.mark.parametrize("name", ["mistral_metaspace", "mistral_normalizer", "llama3_json"])
@pytest.mark.parametrize("template", ["mistral_training", "llama3_1_training"])
def test_real_vocabularies(name, template):
    tokens = {"bos_token": "<s>", "eos_token": "</s>"}
    reference = transformers.TokenizersBackend(tokenizer_file=str(real_models.path_of(name)), **tokens)
    reference.backend_tokenizer.post_processor = None  # it would trim the offsets
    reference.chat_template = conversations.trl_templates()[template]
    expected = reference.apply_chat_template([*TALK, assistant("So.")], return_assistant_tokens_mask=True)
    chat = fastbpe.from_transformers(reference).chat(conversations.without_tags(reference.chat_template))
    batch = chat.encode_batch([[*TALK, assistant("So.")]])
    assert (batch.ids.tolist(), batch.mask.tolist()) == (expected["input_ids"], expected["assistant_masks"])
    prompt = chat.encode(TALK[:3])
    extended, whole = chat.extend(prompt, TALK[3:], history=TALK[:3]), chat.encode(TALK, add_generation_prompt=True)
    assert extended[: len(prompt)] == prompt and reference.decode(extended) == reference.decode(whole)
    # Where the turn's end is ordinary text, its last token would have joined the next.
    assert extended == whole or (name, template[:5]) in (
        ("mistral_metaspace", "llama"),
        ("mistral_normalizer", "llama"),
    )


def test_stop_ids_and_control_tokens(folder):
    (folder / "chat_template.jinja").write_text(CHATML + "{{ '<think>  ' if false }}{# <other> #}")
    (folder / "generation_config.json").write_text('{"eos_token_id": [7, 1000]}')
    encoding = fastbpe.from_pretrained(folder)
    assert encoding.chat().stop_token_ids == [7, 1000, 1001, encoding.added_tokens["<|im_end|>"]]
    assert encoding.added_tokens.keys() - encoding.control_tokens == {"<other>", "  "}
    assert encoding.encode_segments([("<other>", False)]) == [encoding.added_tokens["<other>"]]
    change_settings(folder, chat_control_tokens=["<other>"])
    assert "<other>" in fastbpe.from_pretrained(folder).control_tokens


@pytest.mark.parametrize("name", ["generation_config.json", "chat_template.jinja"])
def test_damaged_chat_settings_stop_only_chat(folder, name):
    (folder / name).write_bytes(b"\xff{")
    encoding = fastbpe.from_pretrained(folder)
    assert encoding.encode("a")
    with pytest.raises(ValueError, match=f"Cannot read the chat settings.*{name}"):
        encoding.chat(CHATML)


def test_a_gguf_file(tmp_path):
    values = gguf_files.small_byte_level()
    size = len(values["tokens"])
    values["tokens"] += ["<s>", "</s>", "<eot>"]
    values |= {"pre": "gpt-2", "token_type": [1] * size + [3] * 3}
    values |= {"bos_token_id": size, "eos_token_id": size + 1, "eot_token_id": size + 2}
    named = [{"name": "default", "template": TOKENS}, {"name": "tool_use", "template": "{{ tools|length }}"}]
    chat = fastbpe.from_file(gguf_files.write(tmp_path / "a.gguf", chat_template=named, **values)).chat()
    assert (chat.render(TALK), chat.render(TALK, tools=TOOLS)) == ("<s>|</s>|||", "2")
    assert chat.stop_token_ids == [size + 2, size + 1]


def test_a_model_with_no_template(tmp_path):
    encoding = fastbpe.get_encoding("gpt2")
    with pytest.raises(ValueError, match=r"gpt2 has no chat template.*`template`"):
        encoding.chat()
    (tmp_path / "t.jinja").write_text("{{ eos_token }}\r\n", "utf-16")
    assert encoding.chat(tmp_path / "t.jinja").encode(TALK) == [50256]
    with pytest.raises(ValueError, match=r"pass a pathlib\.Path"):
        encoding.chat(str(tmp_path / "t.jinja"))


def test_pickles_carry_the_template_and_fingerprints_ignore_it(folder):
    before = fingerprint(fastbpe.from_pretrained(folder))
    (folder / "chat_template.jinja").write_text(CHATML)
    encoding = fastbpe.from_pretrained(folder)
    assert fingerprint(encoding) == before and encoding.__getstate__()["fastbpe_format"] == 4
    for other in (pickle.loads(pickle.dumps(encoding)), encoding.with_special_tokens(["<new>"])):
        assert other.chat().encode(TALK) == encoding.chat().encode(TALK)


def test_jinja_is_imported_late_and_transformers_never(folder):
    (folder / "chat_template.jinja").write_text(CHATML)
    code = f"""
        import sys, fastbpe
        enc = fastbpe.from_pretrained({str(folder)!r})
        print("jinja2" in sys.modules)
        enc.chat().encode_batch([{TALK[:3]!r}])
        print("jinja2" in sys.modules, "transformers" in sys.modules, "tokenizers" in sys.modules)
        """
    assert run_python(code).split() == ["False", "True", "False", "False"]


def test_from_transformers_takes_the_object_as_it_is():
    reference = transformers.AutoTokenizer.from_pretrained(encoder_models.clip_folder() / "saved", padding_side="left")
    reference.add_tokens(["<mine>"])
    encoding = fastbpe.from_transformers(reference)
    rows = encoding.model_inputs(["A <mine> cat", "a"])["input_ids"].tolist()
    assert rows == reference(["A <mine> cat", "a"], padding=True)["input_ids"]
    assert encoding.decode([320, 2368]) == "a cat"
    with pytest.raises(TypeError, match="not Tokenizer"):
        fastbpe.from_transformers(reference.backend_tokenizer)
    reference.split_special_tokens = True
    with pytest.raises(ValueError, match="split_special_tokens"):
        fastbpe.from_transformers(reference)


def test_a_wrapped_tokenizer_renders_with_our_code(monkeypatch):
    stock = conversations.reference()
    wrapped = copy.deepcopy(fastbpe.wrap(copy.deepcopy(stock)))
    calls, render = [], Template.render
    monkeypatch.setattr(Template, "render", lambda *arguments: calls.append(1) or render(*arguments))
    for name in conversations.twins()[::8]:
        for messages, tools in conversations.fixed_conversations():
            options = {"tools": tools, "chat_template": conversations.trl_templates()[name]}
            expected = outcome(stock.apply_chat_template, messages, **options)
            assert not calls
            assert outcome(wrapped.apply_chat_template, messages, **options) == expected and calls.pop()
    options = {"chat_template": options["chat_template"], "return_assistant_tokens_mask": True}
    assert wrapped.apply_chat_template(TALK[:3], **options) == stock.apply_chat_template(TALK[:3], **options)
    with pytest.raises(Exception, match=r"^No\.$") as raised:
        wrapped.apply_chat_template(TALK, chat_template="{{ raise_exception('No.') }}")
    assert type(raised.value).__name__ == "TemplateError"


def test_show_marks_the_trained_tokens(folder, here):
    (folder / "chat_template.jinja").write_text(CHATML)
    talk = [user("<b>\x1b"), assistant("the")]
    Path("a.json").write_text(json.dumps(talk, indent=2), "utf-16")
    Path("b.jsonl").write_text(json.dumps({"messages": talk}) + "\n\n" + json.dumps(talk[:1]))
    show = ["show", "-e", folder, "--chat"]
    text = run_command(*show, "a.json", "--html", "page.html")
    assert "3 trained on" in text and "\x1b" not in text and len(re.findall(r"\^+", text)) == 1 + 3
    page = Path("page.html").read_text()
    assert page.count('class="trained"') == 3 and "<b>" not in page
    assert [sum(one["mask"]) for one in json.loads(run_command(*show, "b.jsonl", "--json"))] == [3, 0]
    assert "line 1: not valid JSON" in run_command(*show, "-", stdin=b"{", status=1)
    assert "--chat-template" in run_command("show", "--chat", "a.json", status=1)
    assert "no effect" in run_command("show", "a", "--train-on", "all", status=1)
