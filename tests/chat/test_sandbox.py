"""A template is a stranger's code: it gives what transformers' sandbox gives, and it is stopped at the limits."""

import json
import random

import pytest
import template_targets
from conversations import ours, outcome, reference, user
from support import run_python

VALUES = {"d": {"a": 1, "items": "mine", "_x": 2, "k": [1, "é"]}, "s": " a<b> c\n", "n": None, "l": [3, 1, 2]}


def both(template):
    expected = outcome(reference().apply_chat_template, [user("hi")], chat_template=template, tokenize=False, **VALUES)
    try:
        return ours().chat(template).render([user("hi")], **VALUES), expected
    except ValueError:
        return None, expected


@pytest.mark.parametrize(
    "template",
    [
        "{{ d.items()|list }}{{ d['items'] }}{{ d._x }}{{ d['_x'] }}{{ d.get('z', 5) }}{{ d.z }}{{ d['keys']()|list }}",
        "{{ d.__class__ }}{{ s.__class__ }}{{ messages[0].content.__class__ }}{{ messages[0]['__class__'] }}",
        "{{ messages[0].content.stretches }}{{ messages[0].content.count is callable }}{{ namespace().values }}",
        "{{ s.__class__.__mro__ }}",
        "{{ l.append(1) }}",
        "{{ d.pop('a') }}",
        "{{ d['update']({}) }}",
        "{{ messages[0].clear() }}",
        "{{ '{0.__class__}'.format(s) }}|{{ '{0[a]} {x:>4}'.format(d, x=1) }}|{{ '{a}'.format_map(d) }}",
        "{{ '{0.__class__.__name__}'.format(s) }}",
        "{{ ('{0.__class__.__name__}'|attr('format'))(s) }}",
        "{{ raise_exception.__globals__ }}{{ namespace.mro }}{{ dict.mro }}{{ range.__call__ }}{{ run }}{{ context }}",
        "{{ namespace(_a=1) }}",
        "{% set ns = namespace() %}{% set ns._a = 1 %}",
        "{% set ns = namespace(d.k and {'q': 1}, self=2) %}{% set ns.r = [ns.q] %}{{ ns }}{{ ns['r'] }}{{ ns.z }}",
        "{% set d.a = 2 %}",
        "{% for x in l %}{{ loop._iterable }}{{ loop.items }}{{ loop }}{{ loop.cycle(1, 2) }}{% endfor %}",
        "{% for x in l %}{{ loop.previtem }}{{ loop.nextitem }}{{ loop.revindex }}{{ loop.revindex0 }}{% endfor %}",
        "{% for x in l if x > 1 %}{{ loop.length }}{{ loop.last }}{% break %}{% else %}no{% endfor %}",
        "{% for x in [[1, [2]], 3] recursive %}{{ loop(x) if x is iterable else x }}{% endfor %}",
        "{% macro m(a, b=2) %}{{ a }}{{ b }}{{ varargs }}{{ kwargs }}{{ caller(1) }}{% endmacro %}"
        "{% call(x) m(*l, **{'z': 1}) %}{{ x }}{% endcall %}",
        "{% filter upper %}a{{ s }}{% endfilter %}{% set x | trim %} b {% endset %}{{ x }}",
        "{% with y = 1 %}{{ y }}{% endwith %}{{ y }}",
        "{% block b %}{{ s }}{% endblock %}{{ self.b() }}",
        "{% for x in l %}{% block c scoped %}{{ x }}{% endblock %}{% endfor %}",
        "{{ '<' + (s|safe) }}{{ (s|safe) + '<' }}{{ (s|safe) ~ '<' }}",
        "{{ (s|safe).join('<>') }}{{ s|e|e }}{{ (s|safe)|trim + '<' }}",
        "{{ l|map('string')|first }}{{ l|select('odd')|list }}{{ l|map('nothing') is iterable }}{{ 1e999 }}",
        "{{ l|map('nothing')|list }}",
        "{% if false %}{{ s|nothing }}{{ s is nothing }}{% endif %}",
        "{{ s|nothing }}",
        "{% include 'x' %}",
        "{% extends 'x' %}",
        "{% import 'os' as os %}",
        "{{ range(100001) }}",
        "{% set x = 1 %}{% generation %}{% set x = 2 %}{{ x }}{% endgeneration %}{{ x }}",
        "{{ dict.fromkeys(l) }}{{ dict(d.k and d, b=1)|tojson(indent=1, sort_keys=true) }}{{ strftime_now('%Y') }}",
        "  {% if true %}\r\n a\r\n  {% endif %}\n{# c #}\n{% raw %}{{ s }}{% endraw %}\n",
    ],
)
def test_it_equals_the_sandbox_of_transformers(template):
    actual, expected = both(template)
    assert actual == expected


def test_random_templates_equal_the_sandbox_of_transformers():
    rendered = 0
    for seed in range(1500):
        template = template_targets.random_template(random.Random(seed))
        actual, expected = both(template)
        assert template_targets.is_same(actual, expected), template
        rendered += actual is not None
    assert rendered > 400


def test_a_templates_own_error():
    with pytest.raises(ValueError, match="refused the conversation: Roles must alternate"):
        ours().chat("{{ raise_exception('Roles must alternate') }}").render([user("a")])
    with pytest.raises(ValueError, match="not valid, at line 2"):
        ours().chat("\n{% if %}")


def test_objects_never_reach_a_template():
    class Dangerous:
        def save(self):
            raise AssertionError

    chat = ours().chat("{{ messages[0].content[0].image }} {{ x }} {{ x.save is defined }}")
    assert chat.render([user([{"image": Dangerous()}])], x=Dangerous()) == "<Dangerous> <Dangerous> False"
    circle = [user("a")]
    circle[0]["self"] = circle
    with pytest.raises(ValueError, match="nested over 128"):
        chat.render(circle)


def repeated(setup, step, result="", times=100_000):
    loop = f"{{% for i in range({times}) %}}{{% set ns.x = {step} %}}{{% endfor %}}"
    return f"{{% set ns = namespace(x={setup}) %}}{loop}{result}"


FOREVER = "{% for i in range(99999) %}{% for j in range(99999) %}BODY{% endfor %}{% endfor %}"
BIG = "{% set big = 'a' * 20000000 %}"
SLOW_BOMBS = [
    FOREVER.replace("BODY", ""),
    "{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(99) }}",
    BIG + FOREVER.replace("BODY", "{{ 'b' in big or '' }}"),
    BIG + "{% for c in big if false %}{% endfor %}",
    FOREVER.replace("BODY", "{% set x = range(99999)|list|sort %}"),
    "{% set ns = namespace(x=1) %}" + FOREVER.replace("BODY", "{% set ns.x = {'a': ns.x} %}"),
    repeated("[1]", "[ns.x, ns.x]", "{{ ns.x }}", 99),
    repeated("[[1], [1]]", "[[ns.x[0]] * 2, [ns.x[1]] * 2]", "{{ ns.x[0] == ns.x[1] }}", 60),
]
QUICK_BOMBS = [
    FOREVER.replace("BODY", "x" * 1000),
    "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
    "{% block b %}{{ self.b() }}{% endblock %}",
    repeated("'a'", "ns.x + ns.x"),
    repeated("'🦊'", "ns.x ~ ns.x"),
    repeated("[1]", "ns.x + ns.x"),
    repeated("3", "ns.x * ns.x"),
    repeated("3", "ns.x - (-ns.x)"),
    repeated("'\\\\'", "ns.x|tojson"),
    repeated("(1,)", "(ns.x,)", "{{ {ns.x: 1} }}"),
    BIG + repeated("[]", "ns.x + [big ~ i]"),
    BIG + repeated("[]", "ns.x + [big.upper()]"),
    *(
        BIG + "{{ " + expression + " }}"
        for expression in [
            "'a' * 10**10", "[1] * 10**9", "10 ** (10**9)", "'a'.center(10**10)", "'a'|center(10**10)",
            "'1'.zfill(10**10)",
            "'%9999999999s' % 1", "'%*s' % (10**9, 1)", "'{:9999999999}'.format(1)", "'{0:{1}{1}}'.format(1, 99999)",
            "'%999999999d' is odd", "'a\\nb'|indent(10**10)", "[[1]]|tojson(indent=10**10)", "big.replace('a', big)",
            "big|replace('', big)", "big.join(big)", "range(999)|join(big)", "[1]|batch(10**9, 1)|list",
            "[1]|slice(10**9)|list", "big.translate({97: big})", "'\\t'.expandtabs(10**9)", "1|round(10**9, 'ceil')",
            "(1).to_bytes(10**10, 'big')", "big.split('a')", "big|list", "big|wordwrap(1)", "big|urlize", "[big] * 999",
            "([big] * 999)|sort", "([big] * 999)|map('upper')|list", "big.rfind(big[:9999] ~ 'b' ~ big[:9999])",
            "big[:99999].encode('punycode')", "([[1] * 999] * 99999)|sum(start=[])", "strftime_now(big)",
            "raise_exception([big] * 999)", "{}[[big] * 99].x", "big|int(base=16)", "cycler(*big)",
        ]
    ),
    "{{ " + "(" * 5000 + "1" + ")" * 5000 + " }}",
    "{% if x %}" * 2000 + "{% endif %}" * 2000,
    "{{ 1 }}" * 40_000,
    "{% autoescape 'a'|center(10**10) %}{% endautoescape %}",
]  # fmt: skip


@pytest.mark.parametrize("bombs", [SLOW_BOMBS, QUICK_BOMBS], ids=["steps", "sizes"])
def test_a_runaway_template_is_stopped_in_bounded_memory(bombs, tmp_path):
    (tmp_path / "bombs.json").write_text(json.dumps(bombs))
    code = f"""
        import json, re, fastbpe
        enc = fastbpe.get_encoding("gpt2")
        for bomb in json.load(open({str(tmp_path / "bombs.json")!r})):
            try:
                enc.chat(bomb).render([{{"role": "user", "content": "hi"}}])
                print("rendered", bomb[-80:])
            except ValueError as error:
                if not any(words in str(error) for words in ("the limit", "too deeply", "not supported")):
                    print(bomb[-80:], str(error)[:200])
        print(int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) < 700_000)
        """
    assert run_python(code) == "True"


def test_a_template_that_gathers_its_text_is_not_stopped():
    template = (
        "{% set ns = namespace(text='') %}{% for m in messages %}{% set ns.text = ns.text + m.content + '</s>' %}"
        "{% endfor %}{{ ns.text }}"
    )
    assert len(ours().chat(template).render([user("a" * 696)] * 2000)) == 1_400_000
