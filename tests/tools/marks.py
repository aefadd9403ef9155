"""A pytest plugin: a test that runs a trained model is too slow for the sanitizers."""

import pytest


def pytest_itemcollected(item: pytest.Item) -> None:
    if "smollm2" in getattr(item, "fixturenames", ()):
        item.add_marker(pytest.mark.release)
