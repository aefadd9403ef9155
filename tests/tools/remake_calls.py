"""Remakes tests/data/rendered_calls.json: tool calls as jinja2 renders them with each template.

    python tests/tools/remake_calls.py

Each of `renderings` is the text of the assistant's turn, and the templates that give it.
"""

import json

from remake_templates import DATA, Json, environment

PROPERTIES: Json = {
    "text": {"type": "string"},
    "count": {"type": "integer"},
    "ratio": {"type": "number"},
    "flag": {"type": "boolean"},
    "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
    "items": {"type": "array"},
    "place": {"$ref": "#/$defs/place"},
}
SCHEMA = {"type": "object", "properties": PROPERTIES, "$defs": {"place": {"type": "object"}}}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in ("edit", "mcp.list-all")]
CONTENT = "I will use 漢 <b>two</b> tools."
CALLS: list[Json] = [
    {"name": "edit", "arguments": {"count": -20, "ratio": 1e-07, "flag": True, "note": None, "text": "02134"}},
    {"name": "mcp.list-all", "arguments": {}},
    {"name": "edit", "arguments": {"text": '\n\tif (a < b && c)\r\n  puts("😀\\n", \'"}\');\x1b\n\n', "flag": False}},
    {"name": "edit", "arguments": {"text": '{"a": true}', "note": "", "other": [1], "more": "plain words"}},
    {"name": "edit", "arguments": {"text": "<parameter>x</parameter>\n</parameter> and </tool_call> or </think>"}},
    {"name": "edit", "arguments": {"items": [1.5, "a\nb", [], None], "place": {"x": {"é": [True]}, 'q"': ""}}},
]


def turn(source: str) -> str:
    calls = [{"type": "function", "function": call} for call in CALLS]
    messages = [{"role": "user", "content": "?"}, {"role": "assistant", "content": CONTENT, "tool_calls": calls}]
    text = environment().from_string(source).render(messages=messages, tools=TOOLS)
    return text.rsplit("<|im_start|>assistant\n", 1)[1].split("<|im_end|>")[0]


def main() -> None:
    renderings: dict[str, list[str]] = {}
    for path in sorted((DATA / "templates").glob("*.jinja")):
        if "<tool_call>" in (source := path.read_text()):
            renderings.setdefault(turn(source), []).append(path.name)
    data = {
        "tools": TOOLS,
        "content": CONTENT,
        "calls": [[call["name"], json.dumps(call["arguments"], ensure_ascii=False)] for call in CALLS],
        "renderings": [{"templates": names, "text": text} for text, names in renderings.items()],
    }
    (DATA / "rendered_calls.json").write_text(json.dumps(data, ensure_ascii=False, indent=1) + "\n")


if __name__ == "__main__":
    main()
