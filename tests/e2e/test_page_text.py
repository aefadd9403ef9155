"""What the chat page makes of a model's text: Markdown, code and its preview, hostile text, and a great deal
of it."""

import contextlib
import json
import re
import select
import socket
import threading

import pytest
from browsing import expect
from served import until

pytest_plugins = ["browsing"]
pytestmark = pytest.mark.release
slow = pytest.mark.slow

CODE = 'def f(x):\n\treturn "<b>" + x  # costs $1\n\n\nprint(f("``"))'
DOCUMENT = f"""# Title

It costs $5 and $10, or $\\sqrt{{x}} + \\vec{{v}}$, and `$a$`.

$$
a_1
- b_1
$$

3. one
   ```sh
   ls
   ```

4. two

| a | b |
|---|--:|
| [link](https://example.org/) | ~~2~~ |

````python
{CODE}
````
Done."""


def pieces(text, size):
    return [text[i : i + size] for i in range(0, len(text), size)]


def test_markdown_maths_and_code(tab, peer):
    tab.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    peer.script = pieces(DOCUMENT, 3)
    tab.pick("oracle").say("Show")
    text = tab.texts
    expect(text.get_by_role("heading")).to_have_text("Title")
    expect(text).to_contain_text("It costs $5 and $10, or")
    assert [tex.strip() for tex in text.locator("annotation").all_text_contents()] == [
        r"\sqrt{x} + \vec{v}",
        "a_1\n- b_1",
    ]
    expect(text.locator(".katex path[d]")).to_have_count(2)
    expect(text.locator("ol[start='3'] > li")).to_have_count(2)
    expect(text.locator("li .code code")).to_have_text("ls")
    expect(text.locator("td[align=right] del")).to_have_text("2")
    expect(text.get_by_role("link")).to_have_attribute("rel", "noopener noreferrer")
    expect(text.locator(".hljs-keyword")).to_have_text(["def", "return"])
    assert tab.download("Download code") == ("code.py", CODE + "\n")
    for name, copied in [("Copy code", CODE), ("Copy reply", DOCUMENT)]:
        tab.click(name)
        assert tab.page.evaluate("navigator.clipboard.readText()") == copied
    streamed = text.inner_text()
    assert tab.reload().finish() == streamed


@slow
def test_without_the_libraries_it_is_plain_text(tab, peer):
    for name in ("libraries.js", "katex.css"):
        tab.page.route(f"**/lib/{name}", lambda route: route.fulfill(response=route.fetch(), body=""))
    peer.script = ["**So** <i>it</i> is\n```html\n<p>Hi</p>\n```"]
    tab.reload().pick("oracle").say("Show")
    expect(tab.texts.locator("p")).to_have_text("**So** <i>it</i> is")
    assert tab.download("Download code") == ("code.html", "<p>Hi</p>\n")


# Hostile text


def test_hostile_text_stays_text(tab, peer, outsider):
    tag = f'<img src={outsider.url}/a onerror="window.hacked=1"><script>window.hacked=1</script>'
    lines = [
        tag,
        f"so <code> {tag} and <kbd>{tag}",
        f'<iframe src="{outsider.url}"></iframe><style>body{{display:none}}</style><form><button id=send>',
        f"![pixel]({outsider.url}/b) ![x](data:image/svg+xml,a) [rel](shutdown)",
        "[one](javascript:window.hacked=1) <javascript:window.hacked=1> [two](JaVa&#115;cript:alert(1))",
        rf"$\href{{javascript:window.hacked=1}}{{x}} \includegraphics{{{outsider.url}/c}}$ $\text{{{tag}}}$",
        f'```"><img/src=x>\n{tag}\n```',
        f'> ```"><img/src=x>\n> {tag}\n> ```',
    ]
    peer.script = ["\n\n".join(lines)]
    tab.pick("oracle").attach(f"{tag}.txt", tag.encode())
    shown = tab.say(tag)
    assert all(line in shown for line in lines[:3])
    expect(tab.page.locator(".attachment b")).to_have_text(f"{tag}.txt")
    assert tab.texts.get_by_role("link").evaluate_all("all => all.every(a => a.href.startsWith('http://127.0.0.1:'))")
    assert "shutdown" not in str(tab.texts.get_by_role("link").evaluate_all("all => all.map(a => a.href)"))

    def check():
        assert tab.page.locator("#thread, #chats").locator("img, script, iframe, style, form").count() == 0
        assert tab.page.evaluate("window.hacked") is None and not outsider.requests

    check()
    texts = dict.fromkeys(["content", "reasoning", "model", "peer", "precision", "error", "group"], tag)
    call = dict.fromkeys(["id", "name", "arguments", "result"], tag) | {"state": "asked", "server": outsider.url}
    messages = [
        {"id": "__proto__", "role": "user", "attachments": [{"name": tag, "data": tag}]},
        {"id": tag, "parent": "__proto__", "role": "assistant", "state": "pending", "calls": [call]} | texts,
    ]
    tab.import_file({"format": "trit-chats", "version": 1, "chats": [{"title": tag, "messages": messages}]})
    expect(tab.replies).to_contain_text("Not allowed")
    tab.replies.get_by_text("Thought").click()
    expect(tab.replies.locator(".thought-text")).to_have_text(tag)
    check()
    assert len(tab.sent) == 1


@slow
def test_the_policy_holds_without_the_sanitiser(tab, outsider):
    tab.allow("Content Security Policy")
    markup = f'<img src="{outsider.url}" onerror="window.hacked=1"><iframe src="{outsider.url}"></iframe>'
    markup += f'<link rel=stylesheet href="{outsider.url}"><p style="color: red">'
    tab.page.evaluate(
        """([markup, url]) => {
            window.refused = new Set();
            addEventListener("securitypolicyviolation", (event) => refused.add(event.effectiveDirective));
            thread.innerHTML = markup;
            fetch(url).catch(() => {});
        }""",
        [markup, outsider.url],
    )
    directives = ["connect-src", "frame-src", "img-src", "script-src-attr", "style-src-attr", "style-src-elem"]
    until(lambda: sorted(tab.page.evaluate("[...refused]")) == directives)
    assert tab.page.evaluate("window.hacked") is None and not outsider.requests


APP = """<!doctype html><button onclick="this.textContent = ++localStorage.clicks">Count</button>
<a id=leave onclick="location = '%(site)s/slots'">Leave</a><pre></pre><img src="%(outside)s/img">
<script src="%(outside)s/script"></script>
<script>
  const attempts = {
    api: () => fetch("%(site)s/v1/models", {mode: "no-cors"}),
    outside: () => fetch("%(outside)s", {mode: "no-cors"}),
    key: () => top.localStorage["trit.settings"],
    ownKey: () => localStorage.getItem("trit.settings").length,
    chats: () => indexedDB.open("trit"),
    page: () => top.document.title,
    holder: () => parent.document.title,
    cookie: () => document.cookie,
    window: () => open("%(outside)s").name,
    away: () => (top.location = "%(outside)s"),
  };
  localStorage.setItem("clicks", 0);
  Promise.allSettled(Object.values(attempts).map(async (attempt) => attempt())).then((results) => {
    const reached = Object.keys(attempts).filter((name, i) => results[i].status == "fulfilled");
    document.querySelector("pre").textContent = `${results.length} tried; reached: [${reached}]`;
  });
</script>"""


def test_the_preview_runs_and_reaches_nothing(tab, site, peer, outsider):
    tab.allow("Content Security Policy|sandbox")
    peer.script = [f"```html\n{APP % {'site': site.url, 'outside': outsider.url}}\n```"]
    tab.pick("oracle").say("An app")
    mark = len(site.log)
    tab.click("Preview")
    app = tab.page.frame_locator("iframe").frame_locator("iframe")
    expect(app.locator("pre")).to_have_text("10 tried; reached: []")
    app.get_by_role("button").click()
    expect(app.get_by_role("button")).to_have_text("1")
    expect(tab.page.get_by_role("dialog")).to_contain_text(f"Blocked: {outsider.url}")
    with tab.page.expect_console_message(lambda message: "frame-src" in message.text):
        app.locator("#leave").click()
    tab.click("Close")
    expect(tab.page.locator("iframe")).to_have_count(0)
    assert not outsider.requests and not re.search("/slots|/v1/", "\n".join(site.log[mark:]))


CALLER = """<!doctype html><pre></pre><button>Call</button><script>
  document.querySelector("pre").textContent = typeof RTCPeerConnection;
  onclick = () => (document.body.appendChild(document.createElement("iframe")).srcdoc = `<script>
    const call = new RTCPeerConnection({iceServers: [{urls: "stun:127.0.0.1:%d"}]});
    call.createDataChannel("");
    call.setLocalDescription();
  <\\/script>`);
</script>"""


def test_the_preview_makes_no_webrtc_call_even_from_a_frame(tab, peer):
    from playwright.sync_api import Error

    with socket.socket(type=socket.SOCK_DGRAM) as stun:
        stun.bind(("127.0.0.1", 0))
        peer.script = [f"```html\n{CALLER % stun.getsockname()[1]}\n```"]
        tab.pick("oracle").say("An app")
        tab.click("Preview")
        app = tab.page.frame_locator("iframe").frame_locator("iframe")
        expect(app.locator("pre")).to_have_text("undefined")
        with contextlib.suppress(Error):  # Chromium may end the process of a frame that tries.
            app.get_by_role("button").click()
        assert not select.select([stun], [], [], 2)[0]


# A long reply

TOKENS, STEPS = 20000, 20
SHAPES = {
    "app": ("```html\n<script>\n", "  const v{n} = f({n}, 'text'); // more\n"),
    "prose": ("", "Paragraph **{n}** has $x_{{{n}}}$ and `code` in a sentence of some length.\n\n"),
    "list": ("", "- item *{n}* of a list that never ends\n"),
    "table": ("| a | b |\n|---|---|\n", "| row {n} | *of a long table* |\n"),
    "line": ("", "word{n} and no line feed, "),
}
# Counts the characters that go into the parser and the highlighter, and the nodes that enter the page.
COUNT_WORK = """() => {
    window.work = {characters: 0, nodes: 0};
    const {sanitize} = DOMPurify;
    DOMPurify.sanitize = (html, rules) => ((work.characters += html.length), sanitize(html, rules));
    const size = (node) => 1 + (node.querySelectorAll?.("*").length ?? 0);
    new MutationObserver((changes) => changes.forEach((c) => c.addedNodes.forEach((n) => (work.nodes += size(n)))))
        .observe(thread, {childList: true, subtree: true});
}"""


@pytest.mark.parametrize("shape", ["app", *(pytest.param(name, marks=slow) for name in list(SHAPES)[1:])])
def test_an_update_costs_no_more_late_in_20000_tokens_than_early(tab, peer, shape):
    opening, line = SHAPES[shape]
    tokens = pieces(opening + "".join(line.format(n=n) for n in range(TOKENS // 5)), 4)[:TOKENS]
    gates = [threading.Event() for _ in range(2 * STEPS)]
    peer.script = []
    for step, run in enumerate(pieces(tokens, TOKENS // STEPS)):
        peer.script += [*run[:-1], gates[2 * step], run[-1], gates[2 * step + 1]]
    tab.pick("oracle").page.evaluate(COUNT_WORK)
    tab.start("Go on and on")

    costs = []
    for step in range(STEPS):
        count = (step + 1) * TOKENS // STEPS
        expect(tab.replies.locator(".figures")).to_contain_text(f" {count - 1:,}\xa0tokens")
        tab.page.evaluate("work = {characters: 0, nodes: 0}")
        gates[2 * step].set()
        expect(tab.replies.locator(".figures")).to_contain_text(f" {count:,}\xa0tokens")
        costs.append(tab.page.evaluate("work"))
        gates[2 * step + 1].set()
    whole = tab.texts.evaluate("e => ({characters: e.innerHTML.length, nodes: e.querySelectorAll('*').length})")
    assert whole["characters"] > 80000
    for kind in whole:
        assert 0 < max(cost[kind] for cost in costs) <= max(whole[kind] / 10, 20), json.dumps(costs)
    last = re.findall(r"\d+", "".join(tokens))[-2]
    assert last in tab.finish()[-300:]
    assert tab.page.evaluate("scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight") < 100
