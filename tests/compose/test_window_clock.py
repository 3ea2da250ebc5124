"""A window whose clock jumps, against one that never saw the jump."""

import numpy as np
import pytest

import streameval as se
from tests.support.clock import T0, Clock

HOUR, YEAR = 3600, 365 * 86400


def make(clock, **options):
    return se.Window(se.Grouped(se.MAE(), **options), "10m", "1m", clock=clock)


def add(window, error, group="a"):
    window.update(0.0, float(error), group=group)


def blip(window, clock, jump, read=True):
    clock.now += jump
    add(window, 1e6)
    if read:  # which takes the row out of the inbox while the clock is wrong
        assert window.count >= 0
    clock.now -= jump


def reloaded(window):
    twin = window.empty()
    twin.load_state_dict(window.state_dict())
    return twin


def held(window):
    return window.read_state(lambda state: len(state.slots.keys["pane"]))


@pytest.mark.parametrize("jump", [3 * HOUR, 5 * YEAR, -3 * HOUR, -5 * YEAR])
@pytest.mark.parametrize("read", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_a_blip_harms_no_other_row(jump, read, seed):
    rng, clock = np.random.default_rng(seed), Clock()
    window, plain = make(clock), make(clock)
    for number in range(150):
        clock.now += rng.choice([1, 20, 50, 700], p=[0.3, 0.4, 0.28, 0.02])
        for each in (window, plain):
            add(each, number)
        if number % 25 == 3:
            blip(window, clock, jump + np.sign(jump) * 100 * number, read)
        if number % 25 == 3 or rng.random() < 0.2:
            for each in (window, reloaded(window), se.merge([window.empty(), window])):
                assert each.count == plain.count
                assert each.compute()["a"] == pytest.approx(plain.compute()["a"])
                assert each.compute(clock.now)["a"] == pytest.approx(plain.compute()["a"])
                assert list(each.history()) == list(plain.history())
            window = reloaded(window) if seed % 2 else window
    assert jump < 0 or window.late == 0


def test_a_replica_that_blipped_takes_nothing_from_the_others():
    clock = Clock()
    first, second = make(clock), make(clock)
    for _ in range(30):
        clock.now += 60
        add(first, 1), add(second, 3)
    blip(second, clock, YEAR)
    for merged in (se.merge([first, second]), se.merge([second, first])):
        assert (merged.count, merged.compute()["a"]) == (20, 2)


def test_a_real_gap_empties_the_window_and_frees_its_groups():
    clock = Clock()
    window = make(clock, max_groups=2)
    add(window, 1, "a")
    clock.now += YEAR
    add(window, 2, "b")
    assert (window.count, dict(window.compute())) == (1, {"b": 2})
    with pytest.raises(se.InputError, match="no longer held"):
        window.compute(now=T0)
    add(window, 3, "c")
    assert dict(window.compute()) == {"b": 2, "c": 3}


@pytest.mark.parametrize("sign", [1, -1])
def test_endless_blips_take_bounded_memory(sign):
    clock = Clock()
    window = make(clock)
    for number in range(300):
        clock.now += 60
        add(window, 1)
        assert (window.count, window.compute()["a"]) == (min(number + 1, 10), 1)
        blip(window, clock, sign * YEAR + number * HOUR)
        assert held(window) < 100


def test_a_backfill_up_to_the_clock_holds_few_panes():
    window = se.Window(se.MAE(), "10m", "1m", clock=Clock())
    window.update(np.zeros(5000), np.ones(5000), time=T0 - 60 * np.arange(5000)[::-1])
    assert (window.count, window.late, held(window)) == (10, 0, 12)


def test_a_state_from_a_clock_in_the_future_loads_whole():
    window = se.Window(se.MAE(), "10m", "1m", clock=lambda: 8e9)
    window.update([0, 0], [1, 3], time=[8e9 - 100, 8e9])
    assert se.from_bytes(window.to_bytes()).compute() == 2
