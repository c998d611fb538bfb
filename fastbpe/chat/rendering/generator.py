"""jinja2's code generator, changed so that a template's operations go through the Run.

The Run meters each operation and keeps the origins of text. Scopes and control flow stay jinja2's own.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from jinja2 import nodes
from jinja2.compiler import CodeGenerator, Frame, operators

from fastbpe import _core
from fastbpe.chat.rendering import costs
from fastbpe.chat.rendering.sandbox import RUN, SANDBOX

_STEPS_PER_ROUND = 15
_LONG_BRANCH = 24  # steps; a longer branch of an `if` pays for itself
_STEPS_PER_CALL = 200
# A literal container allocates, and a step is charged for each byte.
_STEPS_PER_NODE = {nodes.List: 100, nodes.Tuple: 64, nodes.Dict: 240, nodes.Pair: 48, nodes.Macro: 400}
_STEPS_PER_NODE[nodes.CallBlock] = _STEPS_PER_NODE[nodes.Macro]
_INLINE_TESTS = {
    "string": "isinstance({}, str)",
    "defined": "(not isinstance({}, Undefined))",
    "undefined": "isinstance({}, Undefined)",
}


def _has_arguments(node: nodes.Filter | nodes.Test) -> bool:
    return bool(node.args or node.kwargs or node.dyn_args or node.dyn_kwargs)


def _is_literal(node: nodes.Node) -> bool:
    if isinstance(node, (nodes.List, nodes.Tuple)):
        return all(isinstance(item, nodes.Const) for item in node.items)
    return isinstance(node, nodes.Const)


def _steps_of(node: nodes.Node) -> int:
    """Returns an upper bound on one pass over a node. The body of a loop or a macro pays for itself."""
    if isinstance(node, nodes.Const):
        return 1 + len(str(node.value)) // 64
    if isinstance(node, nodes.Operand) and isinstance(node.expr, (nodes.List, nodes.Tuple)):
        return sum(map(_steps_of, node.expr.items))  # the container is freed at once
    if isinstance(node, nodes.If):
        branches = (min(sum(map(_steps_of, branch)), _LONG_BRANCH) for branch in (node.body, node.else_))
        return sum(map(_steps_of, [node.test, *node.elif_])) + max(branches)
    is_repeated = isinstance(node, (nodes.For, nodes.Macro, nodes.CallBlock, nodes.Block))
    children = node.iter_child_nodes(exclude=("body",) if is_repeated else None)
    return _STEPS_PER_NODE.get(type(node), 1) + sum(map(_steps_of, children))


def _lookups_by(name: str, body: Iterable[nodes.Node]) -> Iterator[nodes.Getitem]:
    """Yields each `sequence[name]`."""
    for statement in body:
        for lookup in statement.find_all(nodes.Getitem):
            if isinstance(lookup.arg, nodes.Name) and lookup.arg.name == name:
                yield lookup


class Generator(CodeGenerator):
    def __init__(self) -> None:
        super().__init__(SANDBOX, None, None, optimized=False)  # folding constants would run them with no limit
        self.constants: dict[str, str] = {}  # each text of the template, and the name of its traced copy
        # Both are by the `id` of a node, or of a list of nodes.
        self._wrappers: dict[int, list[str]] = {}  # the starts of the calls that go around an expression
        self._loops: dict[int, tuple[nodes.For, str]] = {}  # a body's loop, and the name of the owner outside it
        self._call_steps: dict[int, int] = {}

    def _wrap(self, node: nodes.Node | None, start_of_call: str) -> None:
        if node is not None:
            self._wrappers.setdefault(id(node), []).insert(0, start_of_call)

    def visit(self, node: nodes.Node, *arguments: Any, **options: Any) -> None:
        wrappers = self._wrappers.pop(id(node), [])
        if wrappers:
            self.write("".join(wrappers))
        super().visit(node, *arguments, **options)
        if wrappers:
            self.write(")" * len(wrappers))

    def _call(self, frame: Frame, method: str, *arguments: nodes.Node | str, close: bool = True) -> None:
        """Writes a call of the Run's method. An argument that is a str is Python code."""
        self.write(f"run.{method}(")
        for number, argument in enumerate(arguments):
            self.write(", " if number else "")
            if isinstance(argument, str):
                self.write(argument)
            else:
                self.visit(argument, frame)
        self.write(")" if close else "")

    def _call_with_signature(
        self, frame: Frame, node: Any, method: str, *first: nodes.Node | str, extra: dict[str, str] | None = None
    ) -> None:
        self._call(frame, method, *first, close=False)
        self.signature(node, frame, extra)
        self.write(")")

    def signature(self, node: Any, frame: Frame, extra_kwargs: Any = None) -> None:
        self._wrap(node.dyn_args, "run.unpacked(")
        self._wrap(node.dyn_kwargs, "run.unpacked(")
        super().signature(node, frame, extra_kwargs)

    def _untraced(self, node: nodes.Node) -> nodes.Node | str:
        """A literal that is only compared needs no origin, and Python compares an exact str faster."""
        if not _is_literal(node):
            return node
        value = node.as_const()  # type: ignore[attr-defined]
        items = value if isinstance(value, (list, tuple)) else [value]
        return node if any(isinstance(item, float) for item in items) else repr(value)

    # Writing

    def write_commons(self) -> None:
        super().write_commons()
        self.writeline(f"run = context.parent[{RUN!r}]")

    def buffer(self, frame: Frame) -> None:
        frame.buffer = self.temporary_identifier()
        self.writeline(f"{frame.buffer} = run.builder()")

    def start_write(self, frame: Frame, node: nodes.Node | None = None) -> None:
        super().start_write(frame, node)
        self.write("run.text(")

    def end_write(self, frame: Frame) -> None:
        self.write(")")
        super().end_write(frame)

    def visit_Output(self, node: nodes.Output, frame: Frame) -> None:
        for child in node.nodes:
            if not isinstance(child, nodes.TemplateData) and not isinstance(getattr(child, "value", None), str):
                self._wrap(child, "run.text(")
            super().start_write(frame, child)
            self.visit(child, frame)
            super().end_write(frame)

    def _write_text(self, text: str) -> None:
        self.write(self.constants.setdefault(text, f"text_{len(self.constants)}"))

    def visit_TemplateData(self, node: nodes.TemplateData, frame: Frame) -> None:
        self._write_text(node.data)

    def visit_Const(self, node: nodes.Const, frame: Frame) -> None:
        if isinstance(node.value, str):
            self._write_text(node.value)
        elif isinstance(node.value, int) and node.value.bit_length() > _core.NUMBER_BITS_LIMIT:
            self.fail(f"A number has over {_core.NUMBER_BITS_LIMIT:,} bits, which is the limit.", node.lineno)
        else:
            self.write("float('inf')" if node.value == float("inf") else repr(node.value))

    def visit_EvalContextModifier(self, node: nodes.EvalContextModifier, frame: Frame) -> None:
        if not all(isinstance(option.value, nodes.Const) and not option.value.value for option in node.options):
            self.fail("`autoescape` is not supported, because it is for HTML.", node.lineno)

    # Loops and macros

    def visit_For(self, node: nodes.For, frame: Frame) -> None:
        outer_owner = self.temporary_identifier()
        self._loops[id(node.body)] = node, outer_owner
        if node.test is not None:
            self._wrap(node.test, f"run.after_steps({100 + _steps_of(node.test)}, ")
        if isinstance(node.target, nodes.Name):  # in a loop over positions, the message at that position is the item
            for lookup in _lookups_by(node.target.name, node.body):
                self._wrap(lookup, "run.claim(")
        self.writeline(f"{outer_owner} = run.owner")
        super().visit_For(node, frame)
        self.writeline(f"run.owner = {outer_owner}")

    def pop_assign_tracking(self, frame: Frame) -> None:
        if frame.loop_frame:  # jinja2 would note the variables for functions that take the context, and none does
            self._assign_stack[-1].clear()
        super().pop_assign_tracking(frame)

    def macro_body(self, node: nodes.Macro | nodes.CallBlock, frame: Frame) -> Any:
        self._call_steps[id(node.body)] = _STEPS_PER_CALL + sum(map(_steps_of, [*node.args, *node.defaults]))
        return super().macro_body(node, frame)

    def visit_Block(self, node: nodes.Block, frame: Frame) -> None:
        self._call_steps[id(node.body)] = _STEPS_PER_CALL
        self.writeline(f"run.after_steps({50 * len(frame.symbols.dump_stores()) + 20 * len(self.blocks)})")
        super().visit_Block(node, frame)

    def blockvisit(self, nodes: Iterable[nodes.Node], frame: Frame) -> None:
        if id(nodes) in self._loops:
            self._start_round(*self._loops[id(nodes)], frame)
        else:
            steps = self._call_steps.get(id(nodes), 0) + sum(map(_steps_of, nodes))
            if steps > _LONG_BRANCH:
                self.writeline(f"run.after_steps({steps})")
        super().blockvisit(nodes, frame)

    def _start_round(self, loop: nodes.For, outer_owner: str, frame: Frame) -> None:
        steps = _STEPS_PER_ROUND + sum(map(_steps_of, [loop.target, *loop.body]))
        item = frame.symbols.ref(loop.target.name) if isinstance(loop.target, nodes.Name) else "None"
        self.writeline(f"run.start_round({steps}, {outer_owner}, {item})")

    # Expressions

    def visit_Getattr(self, node: nodes.Getattr, frame: Frame) -> None:
        self._call(frame, "attribute", node.node, repr(node.attr))

    def visit_Getitem(self, node: nodes.Getitem, frame: Frame) -> None:
        if isinstance(node.arg, nodes.Slice):
            bounds = (bound or "None" for bound in (node.arg.start, node.arg.stop, node.arg.step))
            self._call(frame, "slice", node.node, *bounds)
        else:
            self._call(frame, "item", node.node, self._untraced(node.arg))

    def visit_Dict(self, node: nodes.Dict, frame: Frame) -> None:
        for pair in node.items:
            if not isinstance(pair.key, nodes.Const):
                self._wrap(pair.key, "run.compared(")
        super().visit_Dict(node, frame)

    def visit_Add(self, node: nodes.BinExpr, frame: Frame) -> None:
        operands: list[nodes.Node] = []
        left: nodes.Node = node
        while isinstance(left, nodes.Add):
            operands.append(left.right)
            left = left.left
        self._call(frame, "add", left, *reversed(operands))

    def visit_Sub(self, node: nodes.BinExpr, frame: Frame) -> None:
        self._call(frame, "subtract", node.left, node.right)

    def _calculate(self, node: nodes.BinExpr, frame: Frame) -> None:
        self._call(frame, "calculate", repr(node.operator), node.left, node.right)

    visit_Mul = visit_Div = visit_FloorDiv = visit_Mod = visit_Pow = _calculate

    def visit_Concat(self, node: nodes.Concat, frame: Frame) -> None:
        self._call(frame, "concatenate", *node.nodes)

    def visit_Compare(self, node: nodes.Compare, frame: Frame) -> None:
        operands = [node.expr, *(operand.expr for operand in node.ops)]
        names = [operand.op for operand in node.ops]
        # Comparing with a literal takes no longer than the literal is long, but searching for one can.
        if len(names) == 1 and _is_literal(operands[0]) and names[0] in ("in", "notin"):
            self._wrap(operands[1], "run.searched(")
        elif len(names) > 1 or not any(map(_is_literal, operands)):
            for operand in operands:
                self._wrap(operand, "run.compared(")
        self.write("(")
        for name, operand in zip(["", *names], operands, strict=True):
            self.write(f" {operators[name]} " if name else "")
            code = self._untraced(operand)
            if isinstance(code, str):
                self.write(code)
            else:
                self.visit(operand, frame)
        self.write(")")

    def visit_Filter(self, node: nodes.Filter, frame: Frame) -> None:
        subject = f"concat({frame.buffer})" if node.node is None else node.node
        if node.name in costs.FREE_FILTERS or node.name not in SANDBOX.filters:
            super().visit_Filter(node, frame)
        elif node.name == "trim" and not _has_arguments(node):
            self._call(frame, "trim", subject)
        else:
            self._call_with_signature(frame, node, "apply_filter", repr(node.name), subject)

    def visit_Test(self, node: nodes.Test, frame: Frame) -> None:
        if node.name in _INLINE_TESTS and not _has_arguments(node):
            before, after = _INLINE_TESTS[node.name].split("{}")
            self.write(before)
            self.visit(node.node, frame)
            self.write(after)
        elif node.name in costs.FREE_TESTS or node.name not in SANDBOX.tests:
            super().visit_Test(node, frame)
        else:
            self._call_with_signature(frame, node, "apply_test", repr(node.name), node.node)

    def visit_Call(self, node: nodes.Call, frame: Frame, forward_caller: bool = False) -> None:
        function = node.node
        is_simple = not (node.kwargs or node.dyn_args or node.dyn_kwargs or forward_caller)
        if isinstance(function, nodes.ExtensionAttribute):  # only the `generation` tag makes one
            self.write("run.tag(caller())")
        elif isinstance(function, nodes.Getattr) and is_simple:
            self._call(frame, "call_method", function.node, repr(function.attr), *node.args)
        else:
            extra = {"caller": "caller"} if forward_caller else None
            self._call_with_signature(frame, node, "call", function, extra=extra)
