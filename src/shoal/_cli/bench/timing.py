"""Times rivals in turn, so that a change in the machine's speed reaches them all."""

import math
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax

# Calls are queued back to back for about this long, so that waiting for the last is not timed.
_SAMPLE_SECONDS = 0.03
# Between these, it depends on the host whether a call hides its dispatch.
_DISPATCH_BOUND_SECONDS, _DEVICE_BOUND_SECONDS = 300e-6, 1e-3


@dataclass(frozen=True)
class Contender:
    call: Callable[[], Any]
    wait: Callable[[Any], object] = jax.block_until_ready

    def seconds_per_call(self, calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls - 1):
            self.call()
        self.wait(self.call())
        return (time.perf_counter() - start) / calls

    def outlasts_dispatch(self) -> bool:
        """Whether the device, and not the host, decides how long a queue of calls takes."""
        calls, start = 8, time.perf_counter()
        for _ in range(calls):
            results = self.call()
        dispatch = (time.perf_counter() - start) / calls
        self.wait(results)
        seconds = (time.perf_counter() - start) / calls
        # A call that waits for the device seems to be all dispatch, however long it is.
        return seconds > min(max(_DISPATCH_BOUND_SECONDS, 2 * dispatch), _DEVICE_BOUND_SECONDS)


def time_in_turn(contenders: Mapping[str, Contender], repeats: int) -> dict[str, float]:
    """The median seconds for one call of each."""
    for each in contenders.values():
        each.seconds_per_call(1)  # The first may compile.
    calls = {
        key: math.ceil(_SAMPLE_SECONDS / each.seconds_per_call(1))
        for key, each in contenders.items()
    }
    rounds = [
        {key: each.seconds_per_call(calls[key]) for key, each in contenders.items()}
        for _ in range(repeats)
    ]
    return {key: statistics.median(times[key] for times in rounds) for key in contenders}
