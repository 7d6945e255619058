"""Showing how far a job has come, and what it did."""

import logging
import time

from tqdm import tqdm

from torchse.jobs.plan import Plan

log = logging.getLogger(__name__)

LOG_SECONDS = 30  # between lines of progress, where there is no terminal for a bar


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


class ProgressBar:
    """A bar over the inputs' bytes, since their durations aren't known until they are read."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._start = time.monotonic()
        self._shown: dict[int, float] = {}  # the bytes of unfinished files that the bar has
        self._counted: dict[int, float] = {}  # and their seconds
        self._ended = 0
        self.seconds = 0.0
        self._logged = self._start
        tqdm.monitor_interval = 0  # no thread, since workers are forked
        self._bar = tqdm(
            total=sum(item.size for item in plan.items.values()) + 1,
            bar_format="{percentage:3.0f}%|{bar}| {desc}, {remaining} left",
            mininterval=0.2,
            miniters=0,
            smoothing=0,
            leave=False,
            disable=None,
        )

    @property
    def speed(self) -> float:
        return self.seconds / (time.monotonic() - self._start)

    def advance(self, key: int, seconds: float, share: float | None = None) -> None:
        """Count this share of a file and its seconds, or else its end and all its seconds."""
        size = self._plan.items[key].size
        if share is None:
            self._ended += 1
            seconds = max(0, seconds - self._counted.pop(key, 0))
            step = size - self._shown.pop(key, 0)
        else:
            step = share * size
            self._counted[key] = self._counted.get(key, 0) + seconds
            self._shown[key] = self._shown.get(key, 0) + step
        self.seconds += seconds
        state = f"{self._ended}/{len(self._plan.items)} files, {self.speed:.0f}x real time"
        self._bar.set_description_str(state, refresh=False)
        self._bar.update(step)
        if self._bar.disable and time.monotonic() > self._logged + LOG_SECONDS:
            self._logged = time.monotonic()
            log.info("%s", state)

    def close(self) -> None:
        self._bar.close()

    def announce(self, written: int, failed: int, destination: object, verb: str) -> None:
        notes = [f"{counted(written, 'file')} {verb}"]
        before = len(self._plan.outputs) - written
        if written:
            duration = tqdm.format_interval(self.seconds)
            notes[0] += f" ({duration} of audio, {self.speed:.0f}x real time)"
        notes += [f"{before} already done"] if before else []
        notes += [f"{failed} failed"] if failed else []
        log.info("%s%s", ", ".join(notes), f"; output: {destination}" if self._plan.outputs else "")
