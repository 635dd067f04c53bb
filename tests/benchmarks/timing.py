"""Times two sides in turn, and prints their ratio beside its target."""

import timeit


def best(*sides, number=1, rounds=7):
    times = [[timeit.timeit(side, number=number) / number for side in sides] for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]


def show(seconds):
    return f"{seconds * 1e6:.1f} µs" if seconds < 1e-3 else f"{seconds * 1e3:.1f} ms"


def report(work, ratio, words, target, met, detail):
    print(f"{'ok   ' if met else 'SHORT'} {work}: {ratio:.2f} {words} (target {target}; {detail})", flush=True)


def faster(work, ours, theirs, target):
    report(work, theirs / ours, "times faster", target, theirs / ours >= target, f"{show(ours)} and {show(theirs)}")


def at_most(work, first, second, target):
    report(
        work, first / second, "times the time", target, first / second <= target, f"{show(first)} and {show(second)}"
    )
