"""A compiled chat template."""

from __future__ import annotations

import functools
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.runtime import LoopContext

from fastbpe import _core
from fastbpe.chat.rendering.generator import Generator
from fastbpe.chat.rendering.run import Run
from fastbpe.chat.rendering.sandbox import SANDBOX

MAX_TEMPLATE_LENGTH = 200_000  # characters
FUNCTIONS: dict[str, Any] = dict(SANDBOX.globals)
_SEARCHING_METHODS = ("split", "rsplit", "partition", "rpartition", "startswith", "endswith", "find", "index")


class LimitError(ValueError):
    """The template went past a limit. Unlike its own errors, this is not worth trying again with another input."""


Output = tuple[_core.TracedStr, bool]  # the text, and whether some of it has UNKNOWN_SOURCE


def _texts_in(tree: nodes.Node) -> list[str]:
    constants = [node.value for node in tree.find_all(nodes.Const) if isinstance(node.value, str)]
    return constants + [node.data for node in tree.find_all(nodes.TemplateData)]


def _sought_texts(tree: nodes.Node) -> list[str]:
    """Returns the literals that the template looks for in other text."""
    calls = [call for call in tree.find_all(nodes.Call) if getattr(call.node, "attr", "") in _SEARCHING_METHODS]
    sought = [call.args[0] for call in calls if call.args]
    sought += [test.expr for test in tree.find_all(nodes.Compare) if test.ops[0].op in ("in", "notin")]
    return [node.value for node in sought if isinstance(node, nodes.Const) and isinstance(node.value, str)]


def _has_only_simple_loops(tree: nodes.Template) -> bool:
    """Tells whether every use of `loop` is one such as `loop.index`."""
    names = {id(name) for name in tree.find_all(nodes.Name) if name.name == "loop"}
    simple = {id(use.node) for use in tree.find_all(nodes.Getattr) if use.attr in _core.LOOP_ATTRIBUTES}
    return names <= simple and not any(loop.recursive for loop in tree.find_all(nodes.For))


def _simple_loop(items: Any, undefined: Any) -> Any:
    return _core.ListLoop(items, undefined) if type(items) is list else LoopContext(items, undefined)


class Template:
    """It never changes, so threads share it. Raises ValueError if the source is not a valid template."""

    def __init__(self, source: str) -> None:
        if len(source) > MAX_TEMPLATE_LENGTH:
            raise LimitError(f"The chat template has over {MAX_TEMPLATE_LENGTH:,} characters, which is the limit.")
        self.source = source
        try:
            self._compile(SANDBOX.parse(source))
        except jinja2.TemplateSyntaxError as error:
            raise ValueError(f"The chat template is not valid, at line {error.lineno}: {error.message}") from None
        except (RecursionError, SyntaxError, MemoryError, ValueError) as error:
            raise ValueError(f"The chat template cannot be compiled: it is too deeply nested, or {error}") from None

    def _compile(self, tree: nodes.Template) -> None:
        generator = Generator()
        generator.visit(tree)
        module: dict[str, Any] = {"environment": SANDBOX}
        exec(compile(generator.stream.getvalue(), "<chat template>", "exec"), module)  # type: ignore[attr-defined]
        module |= {name: _core.traced(text, _core.TEMPLATE_SOURCE) for text, name in generator.constants.items()}
        module["Namespace"] = _core.Namespace
        if _has_only_simple_loops(tree):
            module["LoopContext"] = _simple_loop
        self._root = module["root"]
        self._blocks = module["blocks"]
        texts = _texts_in(tree)
        self.literal_text = "\0".join(texts)
        self.sought_text = "\0".join(_sought_texts(tree))
        self.words = frozenset(text for text in texts if text.isidentifier())
        self.variable_names = frozenset(node.name for node in tree.find_all(nodes.Name))
        self.has_tags = tree.find(nodes.ExtensionAttribute) is not None

    def render(self, variables: dict[str, Any], other_owners: dict[int, int] | None = None) -> Output:
        """Takes FUNCTIONS, with variables of JSON's types only, since the sandbox trusts other objects' methods."""
        run = Run(variables, self._blocks)
        run.other_owners = other_owners
        builder = run.builder()
        try:
            builder.extend(self._root(run.context))
            return builder.finish(), run.has_unknown_origins
        except (_core.RenderLimitError, RecursionError) as error:
            cause = "its calls are nested as deep as Python allows" if isinstance(error, RecursionError) else str(error)
            raise LimitError(
                f"The chat template was stopped, because {cause}, which is the limit. Check the template for a "
                "runaway loop, or shorten the conversation."
            ) from None
        except MemoryError:
            raise
        except Exception as error:  # a template can cause nearly any exception
            kind = "" if isinstance(error, jinja2.TemplateError) else f"{type(error).__name__}: "
            raise ValueError(f"The chat template refused the conversation: {kind}{error}") from error
        finally:
            run.close()


compiled = functools.lru_cache(maxsize=64)(Template)
