"""The caches in memory, and the budget that they share."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracle
import pytest

import tnvm
from tnvm import gates
from tnvm.circuit.gates.channel import builtin_channel
from tnvm.support import recent
from tnvm.support.recent import Cache, footprint, remembered

BUDGET = 1 << 20
TENTH = BUDGET // 10  # four of these make a generation


@pytest.fixture(autouse=True)
def a_small_budget_of_its_own(monkeypatch):
    monkeypatch.setattr(recent, "BUDGET", BUDGET)
    monkeypatch.setattr(Cache, "every", [])
    monkeypatch.setattr(Cache, "young_bytes", 0)


def counting(size):
    """A cache of values of this size, and the keys for which it has had to make one."""
    made = []
    return Cache(lambda key: made.append(key) or bytes(size)), made


def held():
    generations = [generation for cache in Cache.every for generation in (cache, cache._old)]
    return sum(len(value) for generation in generations for value in generation.values())


def test_caches_share_the_budget(rng):
    caches, most = [Cache(bytes) for _ in range(3)], 0
    for size in rng.integers(TENTH, size=300).tolist():
        assert len(caches[size % 3][size]) == size
        most = max(most, held())
    assert 0.8 * BUDGET < most <= BUDGET


def test_what_is_used_stays_and_the_rest_goes():
    (cache, made), (busy, _) = counting(10), counting(TENTH)
    used, _ = cache["used"], cache["idle"]
    for key in range(20):
        busy[key]
        assert cache["used"] is used
    cache["idle"]
    assert made == ["used", "idle", "idle"]


def test_an_oversized_value_or_key_is_not_kept_and_displaces_nothing():
    (small, made_small), (large, made_large) = counting(10), counting(BUDGET // 3)
    for _ in range(5):
        assert len(large[0]) == BUDGET // 3
        small[bytes(BUDGET // 3)]
    assert (len(made_large), len(made_small), Cache.young_bytes) == (5, 5, 0)


def test_none_is_remembered_and_a_failure_is_not():
    calls = []

    @remembered
    def check(number):
        calls.append(number)
        if number < 0:
            raise ValueError

    for _ in range(2):
        assert check(1) is None
        with pytest.raises(ValueError):
            check(-1)
    assert calls == [1, -1, -1]


def test_the_first_of_two_racing_values_is_the_one_kept():
    cache = Cache()
    assert cache.fetch(0, lambda: cache.fetch(0, lambda: "first") and "second") == "first"


def test_gates_and_channels_weigh_what_they_hold(rng):
    dense = tnvm.Gate.from_matrix(oracle.haar(64, rng))
    for thing in dense, dense.controlled([3], [[0, 1]]), [(dense, k) for k in range(50)]:
        assert 16 * 64**2 <= footprint(thing) < 1.2 * 16 * 64**2
    assert footprint(builtin_channel("measure", 16)) >= 16 * 16**3
    assert 100 < footprint(gates.unitary([16])) / (16 * 15 / 2) < 1000
    assert not hasattr(dense, "nbytes")


def test_threads():
    caches = [Cache(lambda key: bytes([key]) * (TENTH // 4)) for _ in range(3)]

    def work(seed):
        keys = np.random.default_rng(seed).integers(200, size=3000).tolist()
        return all(caches[key % 3][key][0] == key for key in keys)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(work, range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert held() <= 1.5 * BUDGET  # a thread may have been overtaken while it aged them
