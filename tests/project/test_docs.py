"""The manual's examples run, and its links lead somewhere."""

import json
import os
import re
import runpy
import subprocess
import sys

import pytest
import resources
from support import run_python

import fastbpe

PAGES = [resources.ROOT / "README.md", *sorted((resources.ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text("utf-8"))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python") or blocks(page, "console")], ids=lambda page: page.name
)
def test_examples(page, tmp_path, monkeypatch):
    """A page's commands run first, and its Python may use their files."""
    monkeypatch.chdir(tmp_path)
    variables = os.environ | {"PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]}
    if "HuggingFaceTB/" in "".join(blocks(page, "console")):
        variables["FASTBPE_OFFLINE"] = ""
    for block in blocks(page, "console"):
        examples = re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", block)
        assert examples
        for command, output in examples:
            assert subprocess.check_output(command, shell=True, text=True, env=variables) == output
    code = "\n".join([*blocks(page, "python"), "print('ran')"])
    assert run_python(code, FASTBPE_OFFLINE="" if "from_pretrained" in code else "1") == "ran"


def test_the_demo():
    assert "gives every file back" in run_python((resources.ROOT / "examples" / "demo.py").read_text())


def test_links():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\(([\w./-]+)(?:#([\w-]+))?\)", page.read_text("utf-8")):
            assert (page.parent / file).is_file(), (page, file)
            headings = re.findall(r"(?m)^#+ (.*)", (page.parent / file).read_text("utf-8")) if anchor else []
            assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings], (page, file)


def test_the_api_reference_is_current_and_whole():
    page = (resources.ROOT / "docs" / "api.md").read_text("utf-8")
    assert page == runpy.run_path(str(resources.ROOT / "tools" / "generate_api.py"))["page"]()
    names = [*fastbpe.__all__, *fastbpe.corpus.__all__, *fastbpe.training.__all__, *dir(fastbpe.get_encoding("gpt2"))]
    assert not [name for name in names if not name.startswith("_") and not re.search(rf"[.` ]{name}\b", page)]


def test_every_public_call_has_an_example_that_runs(tmp_path, monkeypatch):
    tool = runpy.run_path(str(resources.ROOT / "tools" / "generate_api.py"))
    calls = [entry for *_, sources in tool["SECTIONS"] for entry in tool["entries"](sources) if entry.is_call]
    assert not [entry.name for entry in calls if ">>>" not in entry.docstring]
    (tmp_path / "examples.json").write_text(json.dumps({entry.name: entry.docstring for entry in calls}))
    monkeypatch.chdir(tmp_path)
    code = """
        import doctest, json, os
        from pathlib import Path
        import fastbpe

        runner, root = doctest.DocTestRunner(), Path.cwd()
        for name, text in json.loads(Path("examples.json").read_text()).items():
            (root / name).mkdir()
            os.chdir(root / name)
            names = {"fastbpe": fastbpe, "enc": fastbpe.get_encoding("gpt2"), "Path": Path}
            runner.run(doctest.DocTestParser().get_doctest(text, names, name, None, None))
        print(runner.failures, runner.tries > 40)
        """
    assert run_python(code) == "0 True"


def test_the_files_that_the_design_names_exist():
    files = [
        path.as_posix()
        for folder in ("fastbpe", "tests", "tools", "fuzz")
        for path in (resources.ROOT / folder).rglob("*")
    ]
    for page in ("design.md", "contributing.md"):
        names = re.findall(r"`([\w/]+\.(?:py|pxi|pyi|pyx|h))`", (resources.ROOT / "docs" / page).read_text("utf-8"))
        assert len(names) > 20
        assert not [name for name in names if not any(file.endswith(f"/{name}") for file in files)]
