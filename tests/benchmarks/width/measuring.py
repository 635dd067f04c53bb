"""Registers the rows, and times the sides of one."""

import collections
import functools
import gc
import importlib
import importlib.metadata
import time


def optional(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


class Fresh:
    """A side that needs a new input for each call, so that no cache helps it. `make` is not timed."""

    def __init__(self, make, work):
        self.make, self.work = make, work


class Timed:
    """A side that measures itself, and returns seconds."""

    def __init__(self, work):
        self.work = work


def sample(side, number):
    if isinstance(side, Timed):
        return side.work()
    calls = [functools.partial(side.work, side.make()) if isinstance(side, Fresh) else side for _ in range(number)]
    gc.disable()
    start = time.process_time()
    for call in calls:
        call()
    spent = time.process_time() - start
    gc.enable()
    return max(spent, 1e-9) / number


def best(sides, budget):
    """Each side's best time. One that costs more than the budget runs once or twice, and any other more often."""
    times = [sample(side, 1) for side in sides]
    # The first call is cold, so it says little about how many fit into a millisecond.
    times = [min(it, sample(side, 1)) if it < 0.01 else it for it, side in zip(times, sides, strict=True)]
    numbers = [max(1, min(500, int(0.001 / it))) for it in times]
    start = time.process_time()
    for turn in range(12):
        is_late = time.process_time() - start > budget
        for index, side in enumerate(sides):
            if isinstance(side, Timed) or times[index] > budget:
                wanted = turn < (1 if times[index] < 3 * budget or isinstance(side, Timed) else 0)
            else:
                wanted = turn < 2 or not is_late
            if wanted:
                times[index] = min(times[index], sample(side, numbers[index]))
    return times


Row = collections.namedtuple("Row", "name small large unit build")
ROWS = []


def row(name, small, large, unit, **options):
    """Registers `build(size, rng)`, which gives our side and a dict of the others. A floor's name starts with ~."""

    def register(build):
        ROWS.append(Row(name, small, large, unit, functools.partial(build, **options)))
        return build

    return register


def drain(items):
    collections.deque(items, maxlen=0)
