"""What the tests of `trit eval` share. The `desk` fixture makes a Desk."""

import json

from fake_model import FakeModel


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def outcomes(summary):
    return [result["outcome"] for result in summary["results"].values()]


def reasons(summary):
    return [result["reason"] for result in summary["results"].values()]


class Desk:
    """A folder to work in, and a fake model."""

    def __init__(self, trit, folder):
        self.trit, self.folder, self.model = trit, folder, FakeModel()
        self.receipt = folder / "receipt.jsonl"

    def suite(self, *cases):
        """Cases get an id and a prompt unless they have them."""
        rows = [{"id": f"c{i}"} | ({} if "turns" in c else {"prompt": f"p{i}"}) | c for i, c in enumerate(cases)]
        return write_lines(self.folder / "suite.jsonl", rows)

    def command(self, suite, *flags):
        return ["eval", suite, "--url", self.model.url, "-o", self.receipt, *flags]

    def run(self, suite, *flags, **kwargs):
        """The summary of a run against the fake model."""
        return json.loads(self.trit(*self.command(suite, "--json", *flags), **kwargs).stdout)

    def score(self, pairs, *flags, **kwargs):
        """The summary for (expectation, reply) pairs."""
        self.model.say(*(reply for _, reply in pairs))
        tools = [{"type": "function", "function": {"name": name}} for name in "fg"]
        return self.run(self.suite(*({"expect": e, "tools": tools} for e, _ in pairs)), *flags, **kwargs)
