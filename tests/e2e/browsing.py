"""A pytest plugin: the chat page in Chromium, and the servers that its tests share. Playwright is imported
late, so that other tests do not wait for it."""

import contextlib
import json
import re
import shutil
from pathlib import Path

import puppet
import pytest
from served import PATIENCE
from stand_ins import Mcp, Peer, StandIn, Wire

TEMPLATES = Path(__file__).resolve().parents[1] / "data" / "templates"
THOUGHT, ANSWER = "Two and three make five.", "It is **five**, für sure."
TALE = "".join(f"Line {n} of {n * n}, " for n in range(30)) + "the end."
CALL = '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>'
PUPPETS = {
    "thinker": ("qwen3.5", f"{THOUGHT}\n</think>\n\n{ANSWER}", "Hurried: six."),
    "teller": ("smollm2", TALE),
    "caller": ("qwen2.5", CALL, None, "Now I know."),
    "ponderer": ("qwen3.5", "Wait, let me check. ", "Six, then."),
}
# A read waits for the writes before it. They take a moment, and a test is quicker to reload than a person.
WRITES_DONE = """async () => Promise.all((await indexedDB.databases()).map(({name}) => new Promise((resolve) => {
    indexedDB.open(name).onsuccess = ({target: {result: db}}) => {
        const [store] = db.objectStoreNames;
        db.transaction(store).objectStore(store).count().onsuccess = () => resolve(db.close());
    };
})))"""


def expect(subject):
    from playwright.sync_api import expect

    expect.set_options(timeout=PATIENCE * 1000)
    return expect(subject)


class Tab:
    """The page in one tab. `sent` has the body of each request for a reply."""

    def __init__(self, context, url, errors):
        self.page, self.errors, self.sent, self.allowed = context.new_page(), errors, [], []
        self.page.on("console", lambda message: message.type == "error" and self._note(message.text))
        self.page.on("pageerror", lambda error: self._note(str(error)))
        self.page.on("request", self._note_request)
        self.page.goto(url)
        self.prompt = self.page.get_by_label("Message", exact=True)
        self.replies = self.page.locator("article.assistant")
        self.texts = self.replies.locator("> div > .text")
        self.notice = self.page.locator("#notice")
        self.titles = self.page.get_by_role("navigation").get_by_role("link")

    def _note(self, text):
        if not any(re.search(pattern, text) for pattern in self.allowed):
            self.errors.append(text)

    def _note_request(self, request):
        if "chat/completions?" in request.url:
            self.sent.append(request.post_data_json)

    def allow(self, pattern):
        """Chromium logs every failed request, also one that the test brings about."""
        self.allowed.append(pattern)

    def button(self, name, within=None):
        return (within or self.page).get_by_role("button", name=name, exact=True)

    def click(self, name, within=None):
        self.button(name, within).last.click()

    def ready(self):
        expect(self.page.locator("#model b")).not_to_have_text(re.compile("^(Choose a model)?$"))
        return self

    def reload(self):
        self.page.evaluate(WRITES_DONE)
        self.page.reload()
        return self.ready()

    def pick(self, model):
        self.page.locator("#model").click()
        self.page.get_by_role("radio", name=model).click()
        expect(self.page.locator("#model b")).to_contain_text(model)
        return self

    def start(self, text):
        before = self.page.locator("article.user").count()
        self.prompt.fill(text)
        self.prompt.press("Enter")
        expect(self.page.locator("article.user")).to_have_count(before + 1)

    def finish(self):
        """The text of the last reply, once none is under way."""
        expect(self.replies.last).to_be_visible()
        expect(self.page.locator("[aria-busy=true]")).to_have_count(0)
        return self.texts.last.inner_text()

    def say(self, text):
        self.start(text)
        return self.finish()

    def add_to_requests(self, **fields):
        """For fields that the page has no control for."""

        def amend(route):
            route.continue_(post_data=json.dumps(route.request.post_data_json | fields))

        self.page.route("**/chat/completions?*", amend)

    def attach(self, name, data, kind="text/plain", field="#attach-file"):
        self.page.set_input_files(field, {"name": name, "mimeType": kind, "buffer": data})

    def import_file(self, data, name="chats.json"):
        self.attach(name, data if isinstance(data, bytes) else json.dumps(data).encode(), field="#import-file")

    def download(self, name):
        with self.page.expect_download() as pending:
            self.click(name)
        return pending.value.suggested_filename, Path(pending.value.path()).read_text()

    @contextlib.contextmanager
    def settings(self):
        self.click("Settings")
        yield self.page.get_by_role("dialog", name="Settings")
        self.page.keyboard.press("Escape")


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium") or "chromium")


@pytest.fixture
def browse(browser):
    """browse(url, beside=None, **context_options) opens a Tab: in a fresh profile, or beside another tab. An
    error in its console fails the test."""
    contexts, errors = [], []

    def open_tab(url, beside=None, **options):
        if not beside:
            contexts.append(browser.new_context(**{"viewport": {"width": 1200, "height": 800}} | options))
            contexts[-1].set_default_timeout(PATIENCE * 1000)
        return Tab(beside.page.context if beside else contexts[-1], url, errors)

    yield open_tab
    seen = list(errors)  # the test's servers have stopped by now, which the pages may yet complain of
    for context in contexts:
        context.close()
    assert not seen, seen


@pytest.fixture(scope="session")
def puppets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("puppets")
    for name, (template, *lines) in PUPPETS.items():
        puppet.write(folder / f"{name}.gguf", TEMPLATES / f"{template}.jinja", *lines)
    return folder


@pytest.fixture(scope="module")
def lasting_peer():
    with contextlib.closing(Peer()) as peer:
        yield peer


@pytest.fixture
def peer(lasting_peer):
    """The one that `site` knows as "far"."""
    lasting_peer.script, lasting_peer.refusal, lasting_peer.requests = ["From afar."], None, []
    return lasting_peer


@pytest.fixture(scope="module")
def site(serve_module, puppets, lasting_peer):
    """Serves the puppets, with "thinker" as its default."""
    return serve_module(
        *(puppets / "thinker.gguf", "--alias", "thinker", "--models-root", puppets, "--temp", 0),
        *("--peer", f"far={lasting_peer.url}"),
        env={"TRIT_PEER_KEY_FAR": Peer.KEY},
    )


@pytest.fixture
def tab(browse, site):
    return browse(site.url).ready()


@pytest.fixture
def wire(site):
    with contextlib.closing(Wire(site.port)) as wire:
        yield wire


@pytest.fixture
def mcp():
    with contextlib.closing(Mcp()) as mcp:
        yield mcp


@pytest.fixture
def outsider():
    """A server that nothing should call."""
    with contextlib.closing(StandIn()) as outsider:
        yield outsider
