"""Remakes tests/data/jinja_cases.json: what jinja2 renders under the settings of transformers.

    python tests/tools/remake_templates.py

A language case is [source, outcome]. A template has an outcome for each conversation, with the text cut
down to "size:crc32". An outcome is the text, {"syntax": true}, or {"error": words}, where the words
are those given to raise_exception, or empty for any other failure.
"""

import json
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import jinja2
from jinja2.ext import Extension, loopcontrols
from jinja2.nodes import CallBlock, Node
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

DATA = Path(__file__).resolve().parent.parent / "data"

Json = dict[str, Any]


class RefusedError(Exception):
    """The template called raise_exception."""


class Generation(Extension):
    """The tag with which transformers marks the assistant's text."""

    tags = {"generation"}

    def parse(self, parser: Parser) -> Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return CallBlock(self.call_method("_render"), [], [], body).set_lineno(line)

    def _render(self, caller: Callable[[], str]) -> str:
        return caller()


def raise_exception(message: str) -> NoReturn:
    raise RefusedError(message)


def tojson(
    x: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    return json.dumps(x, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


def environment() -> jinja2.Environment:
    env = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=[Generation, loopcontrols])
    env.filters["tojson"] = tojson
    env.globals["raise_exception"] = raise_exception
    return env


def outcome(template: jinja2.Template, variables: Json) -> str | Json:
    try:
        return template.render(variables)
    except RefusedError as error:
        return {"error": str(error)}
    except (jinja2.TemplateRuntimeError, TypeError, ValueError, ArithmeticError, AttributeError):
        return {"error": ""}


def language_outcome(env: jinja2.Environment, source: str) -> str | Json:
    try:
        return outcome(env.from_string(source), VARIABLES)
    except jinja2.TemplateSyntaxError:
        return {"syntax": True}


VARIABLES: Json = {
    "s": "\u2003 Héllo, 世界 🙂\x1f\n",
    "n": 7,
    "xs": [3, 1, 2],
    "d": {"b": 1, "a": [True, None, 2.5], "items": "key", "pop": 1, "_x": 'é"\\\n\x00\x7f🙂'},
    "people": [{"name": "bo", "age": 30, "pet": {"kind": "cat"}}, {"name": "Al", "age": 25}, {"name": "Cy", "age": 30}],
    "reals": [0.1, 1.0, -0.0, 1e15, 1e16, 1.5e300, 1e-4, 1e-5, 5e-324, 2.0**-44, 123456.789, 1 / 3, 1e22, 1e23],
    "nil": None,
}

# Each line is printed inside a list, so that types show.
EXPRESSIONS = r"""
1 + 2 * 3 - 4, 2 ** 3 ** 2, -n ** 2, 7 / 2, 4 / 2, 2 ** -1, +true, true + true, 1 + 0.5, - -n
7 // 2, -7 // 2, 7 // -2, -7 % 3, 7 % -3, 7.5 // 2, -7.5 % 2, 6 % -3, n // -1, 0.0 // -1
0x1f, 0o17, 0b101, 1_000, 1e3, 1.5E-3, 00, 9223372036854775807, -9223372036854775807 - 1
reals, reals|tojson, 1e308 * n, (1e308 * n)|tojson, 0.1 + 0.2
'a' "b", '\x41\u00e9\U0001f642\101\0\q\'', "it's", '"\'', '\\', '\a\t\xa0\u200b\U000e0001'
'a' ~ 1 ~ none ~ true ~ xs ~ nothing, 2 * 3 ~ 4, 'ab' * 3, 2 * [1], (1,) + (2,), 'a' * -1, xs + xs
1 < 2 < 3, 3 > 2 > 2, 1 == 1.0, true == 1, 'a' < 'b', 'é' > 'z', [1, 2] < [1, 3], [1] == (1,), 2 >= 2, 2 <= 1
{'a': 1, 'b': 2} == {'b': 2, 'a': 1}, {'a': 1} != {'a': 2}, nothing == other, nothing == none, 2 ** 53 + 1 > 2.0 ** 53
'é' in s, '' in s, 1 in xs, 'a' in d, 'z' not in d, 1 in nothing, not 1 in xs, 3 in range(4)
0 or 'x', 1 and [], '' and 1, none or 0, not 0.0, not {}, not nothing, 1 or nothing.x
1 if 0 else 2 if 0 else 3, 1 if 0, 'a' if n else 'b' ~ 'c', 1 if 1 if 0 else 4
(), (1,), (1, 2,), [1,], {}, {1: 2, 1.0: 3, (1, 2): none,}, {'a': {'b': 1}}, d
xs[0], xs[-1], xs[3], xs[-4], xs.1, [[1, 2]].0.1, xs['a'], xs[1.0], nil.x, nil[0], n.x, s[3], s[-3], d[xs]
xs[1:], xs[:-1], xs[::-1], xs[::2], xs[5:], xs[-9:9], xs[2:0:-1], xs[::-1][1:][::-1], xs[:], xs[::9], xs[1:] + [5]
s[2:5], s[::-1], s[-4:], s[::3], s[5:2], s[nil:nil], (1, 2, 3)[1:], range(9)[2::3]|list
d.b, d['b'], d.missing, d['items'], d.items is callable, d.pop, d['pop'], d._x, {}['items'] is defined
d.get('b'), d.get('z'), d.get('z', 5), d.keys()|list
d.values()|first, d.items()|last, d.items()|length, 'a' in d.keys()
s|length, xs|count, d|length, nothing|length, xs|length - 1, -n|abs, -1.5|abs, s|list, d|list, nothing|list
s|trim, s.strip(), s.lstrip(), s.rstrip(), 'xéxayé'.strip('éx')
'xax'|trim('x'), 5|trim, '\u180e\x85'.strip(), ' a'.strip('')
'a,b,,c'.split(','), ' a  b\u3000c '.split(), ' a b  c '.split(none, 1)
'a,b,c'.split(',', maxsplit=1), ''.split(','), ''.split()
'a,b,c'.rsplit(',', 1), ' a b  c '.rsplit(none, 1), 'aaa'.rsplit('aa'), 'a\r\nb\rc\u2028\n'.splitlines()
s.startswith('\u2003'), 'abc'.endswith(('x', 'bc'))
'a'.startswith('ab'), 'abc'.removeprefix('a'), 'abc'.removesuffix('x')
s.find('世'), s.rfind('l'), s.find('?'), 'aaaa'.count('aa'), 'é'.count(''), xs.index(2), xs.count(1)
'aXbXc'.replace('X', '--'), 'aaa'.replace('a', 'b', 2), 'éa'.replace('', '.')
''.replace('', 'x'), 121|replace(1, 3), 'aa'|replace('a', '', 1)
'ÀİΣ ΟΔΟΣ. Σ'|lower, 'straße ǆ ﬁ ŉ'|upper, 'hELLO wORLD'|capitalize
"it's a-b (cD)"|title, "it's ǆa".title(), 'A'.lower(), 'a'.upper()
xs|join, xs|join(', '), people|join('/', attribute='name'), '-'.join(['a', 'b']), 'abc'|join('.'), nothing|join
nothing|default('x'), nil|default('x'), ''|default('x', true), nothing|d, 0|default(default_value=1, boolean=true)
'12'|int, ' -1_2 '|int, '1.9'|int, 'x'|int, 'x'|int(5), -2.7|int, nil|int
true|int, '.5e1'|float, '5.'|float, 'x'|float, n|float, ('-inf' * (n - 6))|float
nil|string, true|string, xs|string, nothing|string, 1.0|string
'<' + '>'|safe, '<'|safe + '&"', '<' ~ '>'|safe, "<a href='x'>"|e, '<'|e|e, '<' + (' >'|safe|trim), '<'|safe|tojson
'a\nb\n\nc\n'|indent, 'a\nb'|indent(2, true), 'a\n\nb'|indent('> ', blank=true), ''|indent(first=true)
'%s=%d %r 5%%' % ('a', 1, 'b'), '%s' % xs, '%s-%s'|format(1, 2)
'{}{}{{}}'.format(1, 'a'), '{1}{0}{k}'.format(1, 2, k=3)
d|tojson, d|tojson(ensure_ascii=true), d|tojson(sort_keys=true)
(1, '<&>\b\f')|tojson, {1: 2, none: 3, true: 4, 1.5: 5}|tojson
d|tojson(indent=2), [[], {}]|tojson(indent=0), xs|tojson(indent='\t'), d|tojson(separators=(',', ':'))
xs|first, xs|last, []|first, s|first, 'aé'|last, d|first, xs|reverse|list
'aé'|reverse, xs|sum, people|sum(attribute='age', start=1)
xs|sort, xs|sort(reverse=true), ['b', 'A', 'a', 'C']|sort, ['b', 'C']|sort(case_sensitive=true), [none, none]|sort
people|sort(attribute='age', reverse=true)|map(attribute='name')|list
xs|min, xs|max, people|max(attribute='age'), []|min
['a', 'A', 'b']|unique|list, people|unique(attribute='age')|list|length
{'b': 1, 'A': 2}|dictsort, {'a': 2, 'b': 1}|dictsort(by='value')
d|items|list, nothing|items|list, xs|map('string')|list, ['a']|map('replace', 'a', 'b')|list, nil|map('trim')|list
people|map(attribute='pet.kind', default='-')|list, people|map(attribute='pet')|list, [[1, 2]]|map(attribute='1')|list
people|selectattr('age', 'equalto', 30)|list|length
people|rejectattr('pet')|list, people|selectattr('pet', 'defined')|first
xs|select('odd')|list, xs|reject('>', 1)|list, [0, 1, '']|select|list
xs|select('in', [1, 2])|join, 'yes' if []|select else 'no'
range(3)|list, range(1, 9, 3)|list, range(3, 0, -1)|list
range(3, 1)|list, range(5)[-1], dict(a=1, b=2), dict(d, b=2).b
n is odd, n is even, n is divisibleby 7, n is divisibleby(2)
n is eq 7, n is not ne 7, n is in [7], n is lt 8, n is ge 8
nil is sameas none, 0 is sameas false, 1 is true, true is true, 0 is false, n is number and n is integer
namespace(a=1).a, namespace({'b': 2})['b'], namespace().c, namespace(_a=1)._a, range is defined
nothing.x
nothing[0]
nothing + 1
'a' + nil
'a' + 1
xs + (1,)
1 < 'a'
1 / 0
n % 0
1 in s
1 in nil
xs in d
nil|length
nil[1:]
xs[::0]
s.split('')
s.nothing()
xs.append(1)
xs|select|length
nothing|tojson
range(2)|tojson
xs|items|list
nothing|int
range(1, 2, 0)
'%s %s' % 1
raise_exception('no ' ~ n)
1 +
1 2
007
(1
'\x4'
a.
f(a=1, 2)
1 ? 2
"""

KINDS = "nothing, nil, true, 1, 1.5, s, xs, (1,), d, d.items(), xs|select, range(1), namespace(), range"
KIND_TESTS = "defined undefined none boolean integer float number string mapping sequence iterable callable"

STATEMENTS = [
    "",
    "plain { text } # %}\n",
    "two\n\n",
    "a\r\n  {% if 1 %}\r\nb\r{{ 'c\r\nd' }}\r\n{% endif %}\r\n",
    "a \n {{- 1 -}} \n b {{+ 2 }}\n {{ 3 }}",
    "  {% if 1 %}\n\n\t {% endif %} \n  x {% if 1 %} {% endif %}\n\u3000{% if 1 %}y{% endif %}",
    "a\u2003\n {%- if 1 -%} \u00a0\n b\n  {%+ endif +%}\n c",
    "a\n  {# note {{ #}\nb {#- x -#} c\n  {#+ y +#}\nd{##}e {#-#} f",
    "{{ 1 }}  {% if 1 %}x{% endif %}{{ 2 -}}\n  {% if 1 %}y{% endif %}",
    "a\n  {% raw %}\n{{ x }} {% if %}\n  {% endraw %}\nb {%- raw -%} c {%- endraw -%} d",
    "{{ '}}' }}{{ {'a': {'b': 1}}}}{% set x = '%}' %}{{ x }}{{ 'a\\\nb' }}{{ 1, 2 }}",
    "{% if 0 %}a{% elif nil %}b{% elif n: %}c{% else %}d{% endif %}{% if [] %}e{% else %}f{% endif %}",
    "{% if 0 %}{{ 1|no_such_filter }}{% endif %}ok",
    "{% for x in xs %}{{ [loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, loop.last, loop.length,"
    " loop.previtem, loop['nextitem']] }}{% endfor %}{{ x }}{{ loop }}",
    "{% for k, v in d.items() %}{{ k }}={{ v }};{% endfor %}{% for k in d %}{{ k }}{% endfor %}",
    "{% for a, (b, c) in [(1, 'xy')] %}{{ a }}{{ c }}{% endfor %}{% for c in 'é🙂' %}{{ c }}.{% endfor %}",
    "{% for x in xs if x > 1 %}{{ loop.index }}/{{ loop.length }}:{{ x }} {% endfor %}",
    "{% set ns = namespace(on=true) %}{% for x in xs if ns.on %}{{ x }}{% set ns.on = false %}{% endfor %}",
    "{% for x in nothing %}a{% else %}b{% endfor %}{% for x in xs %}c{% else %}d{% endfor %}",
    "{% for x in xs %}{% break %}{% else %}broke{% endfor %}",
    "{% for x in range(9) %}{% if x is odd %}{% continue %}{% elif x > 4 %}{% break %}{% endif %}{{ x }}{% endfor %}",
    "{% for a in 'ab' %}{% set o = loop %}{% for b in 'cd' %}{{ o.index }}{{ loop.index }}{% break %}{% endfor %}"
    "{{ loop.index }}{% endfor %}",
    "{% set v = 0 %}{% for x in xs %}{{ v }}{% set v = x %}{{ v }}{% endfor %}{{ v }}",
    "{% if 1 %}{% set v = 1 %}{% endif %}{{ v }}{% set a, b = 1, 2 %}{{ b }}{% set n = n + 1 %}{{ n }}",
    "{% set ns = namespace(t='', l=[]) %}{% for x in xs %}{% set ns.t = x ~ ns.t ~ x %}{% set ns.l = ns.l + [x] %}"
    "{% endfor %}{{ ns.t }}{{ ns.l }}",
    "{% set a = 'ab' ~ n %}{% set b = a ~ 'x' %}{% set c = a ~ 'y' %}{{ ['<' ~ a, '>' ~ a, a[:2] ~ 'z', a, b, c] }}",
    "{% set a = xs + [4] %}{% set b = a + [5] %}{% set c = a + [6] %}{{ [a[:2] + [7], a, b, c] }}",
    "{% set t %} a{% set v = 1 %}{{ n }} {% endset %}[{{ t }}{{ v }}]{% set u | trim | upper %} b {% endset %}{{ u }}",
    "{% filter upper %}a{{ n }}{% endfilter %}{% generation %}b{% set v = 1 %}{% endgeneration %}{{ v }}",
    "{% macro m(a, b=a ~ '!', c=2) %}{{ a }}{{ b }}{{ c }}{% endmacro %}{{ m(1) }} {{ m(1, c=3)|length }} {{ m() }}",
    "{% macro m(k) %}{{ k }}{{ m(k - 1) if k }}{% endmacro %}{{ m(20) }}",
    "{% macro m() %}{{ x }}{{ v }}{% set v = 3 %}{% endmacro %}{% set v = 2 %}{% for x in xs %}{{ m() }}{% endfor %}",
    "{% macro o(a) %}{% macro i() %}{{ a }}{% endmacro %}{{ i() }}{% endmacro %}{{ o(1) }}{{ i }}",
    "{% macro m(n) %}[{{ n }}]{% endmacro %}{{ m() }}",
    "{% macro m() %}[{{ n }}]{% endmacro %}{{ m() }}{% set n = 1 %}{{ m() }}",
    "{% set n %}[{{ n }}]{% endset %}{{ n }}",
    "{% for x in 'a' %}[{{ n }}]{% endfor %}{% if 1 %}{% set n = 1 %}{% endif %}",
    "{% for x in 'a' %}[{{ n }}]{% endfor %}{% set n = n + 1 %}",
    "{% for x in 'a' %}{% for y in 'b' %}[{{ n }}]{% endfor %}{% set n = 1 %}{% endfor %}",
    "{% for x in 'a' %}{% for y in 'b' %}[{{ n }}]{% endfor %}{% set n = 1 %}{% endfor %}{{ n }}",
    "{% macro m(a) %}{% endmacro %}{{ m(1, 2) }}",
    "{% macro m(a) %}{% endmacro %}{{ m(b=2) }}",
    "{% macro m(a) %}{% endmacro %}{{ m(1, a=2) }}",
    "{% for x in nil %}{% endfor %}",
    "{% for a, b in [xs] %}{% endfor %}",
    "{% set d.b = 2 %}",
    "{% if 1 %}",
    "{% endif %}",
    "{% for x in xs %}{% endif %}",
    "{% if 1 %}{% else %}{% elif 1 %}{% endif %}",
    "{% set true = 1 %}",
    "{% %}",
    "{{ }}",
    "{{ 1",
    "{{ 'a }}",
    "{# a",
    "{% raw %}a",
]


def language_sources() -> list[str]:
    expressions = [f"{{{{ [{line}] }}}}" for line in EXPRESSIONS.strip().splitlines()]
    kinds = [f"{{% for v in [{KINDS}] %}}{{{{ (v is {test})|int }}}}{{% endfor %}}" for test in KIND_TESTS.split()]
    return expressions + kinds + STATEMENTS


def say(role: str, content: Any, **fields: Any) -> Json:
    return {"role": role, "content": content, **fields}


def call(name: str, arguments: Any) -> Json:
    return {"type": "function", "function": {"name": name, "arguments": arguments}}


def conversations() -> dict[str, Json]:
    system, ask = say("system", " Be brief.\n"), say("user", "Héllo, 世界 🙂")
    again = say("user", "\u3000And <|im_end|> now?\u00a0")
    reasoned = say("assistant", "\nFour.", reasoning_content="\nTwo and two.\n")
    inline = say("assistant", "<think>\nHm.\n</think>\n\nFour.")
    schema = {"type": "object", "properties": {"path": {"type": "string"}, "scale": {"minimum": 0.1, "maximum": 1e21}}}
    tools = [
        {"type": "function", "function": {"name": "read", "description": 'A <b> & "é"\n', "parameters": schema}},
        {"type": "function", "function": {"name": "now", "parameters": {}}},
    ]
    arguments = {"path": " a.c\n", "n": -2, "scale": 0.1, "all": True, "no": None, "l": [1, "é"], "o": {"k": {}}}
    calling = say("assistant", "", reasoning_content="Look.", tool_calls=[call("read", arguments)])
    parallel = say("assistant", "Both.", tool_calls=[call("read", {"path": "b"}), {"name": "now", "arguments": {}}])
    result, failure = say("tool", "int x;\n"), say("tool", "ERROR: İ no such file")
    text, image = {"type": "text", "text": "See "}, {"type": "image_url", "image_url": {"url": "x"}}
    history = [system, ask, reasoned, again]

    def chat(*messages: Json, **variables: Any) -> Json:
        return {"messages": messages, "tools": None, "add_generation_prompt": True, **variables}

    return {
        "empty": chat(),
        "one": chat(ask),
        "system": chat(system, ask),
        "only system": chat(system),
        "blank system": chat(say("system", " "), ask),
        "late system": chat(ask, system, again),
        "developer": chat(say("developer", "Rules."), ask),
        "odd role": chat(ask, say("critic", "No.")),
        "no prompt": chat(ask, reasoned, add_generation_prompt=False),
        "history": chat(*history),
        "inline reasoning": chat(ask, inline, again, inline),
        "kept": chat(*history, preserve_thinking=True),
        "dropped": chat(*history, preserve_thinking=False),
        "thinking on": chat(*history, enable_thinking=True),
        "thinking off": chat(*history, enable_thinking=False),
        "switch in text": chat(say("system", "A <|think_off|> B"), ask),
        **{f"effort {e}": chat(system, ask, reasoning_effort=e) for e in ("low", "medium", "high", "xhigh")},
        "tools": chat(ask, tools=tools),
        "tools and system": chat(system, ask, tools=tools, reasoning_effort="low"),
        "no tools": chat(ask, tools=[]),
        "call": chat(ask, calling, result, tools=tools),
        "call as json": chat(ask, calling, parallel, tools=tools, tool_call_format="json"),
        "parallel": chat(system, ask, parallel, result, result, reasoned, again, tools=tools),
        "failures": chat(ask, calling, failure, calling, failure, tools=tools),
        "cut": chat(ask, calling, failure, max_tool_arg_chars=3, max_tool_response_chars=8),
        "string arguments": chat(ask, say("assistant", "", tool_calls=[call("read", '{"path": "a"}')])),
        "null content": chat(ask, say("assistant", None, tool_calls=[call("now", {})]), result),
        "absent content": chat(ask, {"role": "assistant"}),
        "leading result": chat(result, ask),
        "result as user": chat(ask, reasoned, say("user", "<tool_response>x</tool_response>")),
        "parts": chat(say("system", [text]), say("user", [text, text])),
        "images": chat(say("user", [text, image, {"type": "video"}, image]), add_vision_id=True),
        "system image": chat(say("system", [image]), ask),
        "odd part": chat(say("user", [{"type": "audio"}])),
        "number content": chat(say("user", 5)),
    }


def digest(result: str | Json) -> str | Json:
    return f"{len(result.encode())}:{zlib.crc32(result.encode()):08x}" if isinstance(result, str) else result


def compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def main() -> None:
    env, chats = environment(), conversations()
    templates = {}
    for path in sorted((DATA / "templates").glob("*.jinja")):
        template = env.from_string(path.read_text(encoding="utf-8"))
        templates[path.name] = {name: digest(outcome(template, chat)) for name, chat in chats.items()}
    language = [compact([source, language_outcome(env, source)]) for source in language_sources()]

    def members(table: Json) -> str:
        return "{\n" + ",\n".join(f"{compact(key)}:{compact(value)}" for key, value in table.items()) + "\n}"

    sections = [
        f'"variables":{compact(VARIABLES)}',
        '"language":[\n' + ",\n".join(language) + "\n]",
        f'"conversations":{members(chats)}',
        f'"templates":{members(templates)}',
    ]
    (DATA / "jinja_cases.json").write_text("{" + ",\n".join(sections) + "}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
