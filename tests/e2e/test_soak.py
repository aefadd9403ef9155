"""A moment of `make soak`, without its verdict on memory. Under the sanitizers a leak fails it all the same."""

import contextlib

from soak import TIGHT_MIB, Soak, growth
from soak_clients import ACTIONS


def test_mixed_clients(trit, fixtures, tmp_path):
    with contextlib.closing(Soak(trit, tmp_path, fixtures, n_clients=12, memory_limit=TIGHT_MIB)) as soak:
        soak.round(3)
        soak.do_what_is_missing()
        soak.rest()
        assert all(soak.total("done")[action.__name__] for action in ACTIONS)


def test_the_verdict_tells_a_leak_from_warming_up():
    warm = [min(5 + i, 20) + 2 * (-1) ** i for i in range(60)]
    for leak, caught in ((0, False), (0.1, True), (50, True)):
        grown, allowed = growth([memory + leak * i for i, memory in enumerate(warm)])
        assert (grown > allowed) == caught
