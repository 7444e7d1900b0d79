"""Clocks and gauges."""

import contextlib
import statistics
import threading
import time

import psutil


def seconds(action, *arguments, **named):
    start = time.perf_counter()
    action(*arguments, **named)
    return time.perf_counter() - start


def latencies(action, inputs):
    return [1000 * seconds(action, one) for one in inputs]


def in_turns(actions, inputs, step=20):
    """The latencies of each action. They take turns every few inputs, since a machine's speed drifts."""
    times = [[] for _ in actions]
    for start in range(0, len(inputs), step):
        for action, own in zip(actions, times, strict=True):
            own += latencies(action, inputs[start : start + step])
    return times


def percentile(values, share):
    return sorted(values)[(share * len(values) - 1) // 100]


def table_row(*cells):
    """Printed as soon as it is known."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def table_head(*names):
    table_row("", *names)
    print("|" + "---|" * (len(names) + 1))


def spread(milliseconds):
    """The median and the 99th percentile."""
    return f"{statistics.median(milliseconds):.1f} / {percentile(milliseconds, 99):.1f}"


def megabytes_on_disk(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def resident_mb(pid):
    """Of a process and its children."""
    total, process = 0, psutil.Process(pid)
    for one in (process, *process.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += one.memory_info().rss
    return total / 2**20


@contextlib.contextmanager
def peak_memory(pid):
    """Yields a list that ends up holding the samples, in MB."""
    samples, over = [resident_mb(pid)], threading.Event()

    def sample():
        while not over.wait(0.2):
            with contextlib.suppress(psutil.NoSuchProcess):
                samples.append(resident_mb(pid))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield samples
    finally:
        over.set()
        sampler.join()
