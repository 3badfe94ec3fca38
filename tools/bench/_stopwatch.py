"""Time by the wall, and the processor's, which other work on the machine disturbs less."""

import time


class Stopwatch:
    """Runs inside each `with`."""

    def __init__(self) -> None:
        self.seconds = self.processor_s = 0.0

    def __enter__(self) -> "Stopwatch":
        self.processor_s -= time.process_time()
        self.seconds -= time.perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        self.seconds += time.perf_counter()
        self.processor_s += time.process_time()
