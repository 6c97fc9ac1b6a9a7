"""Time for a device that sends neither a stamp nor a counter: count its samples, and measure how fast they come."""

from collections import deque
from collections.abc import Callable, Sequence
from statistics import median

from deltarig.core.clock import SECOND_NS, DeviceClock
from deltarig.core.records import Stamps
from deltarig.drivers.witmotion.frames import RATE_CODES

WINDOW_NS, WINDOW_READS = SECOND_NS // 2, 5  # enough for one arrival in each window to have been quick
SETTLED_WINDOWS, KEPT_WINDOWS = 3, 15
TOLERANCE = 0.02  # of the oscillator in a cheap IMU
LEAST_SLIP_NS = 3_000_000
OUTAGE_NS = 50_000_000

Points = list[tuple[int, int]]  # a sample's number, and its arrival


class SampleClock:
    """Stamps samples by their count.

    The quickest arrivals of successive windows lie on one line, whose slope is the period. Samples that vanish
    without a trace lift that line by whole periods; the count then skips as many, so that the fit stays straight.
    """

    def __init__(self, rate_hz: float, delay_s: float, on_loss: Callable[[int, int, int], None]) -> None:
        """`on_loss` takes a number of samples and the span in which they vanished."""
        self.fit = DeviceClock(delay_s, tolerance_ppm=1.5 * TOLERANCE * 1e6)
        self._delay_ns = round(delay_s * SECOND_NS)
        self._on_loss = on_loss
        self._number: int | None = None
        self._device_ns = self._stamp_ns = 0
        self.restart(rate_hz)

    def restart(self, rate_hz: float) -> None:
        """Measure afresh, from this guess."""
        self.fit.restart()
        self.fit.skip_fit()
        self._period_ns = SECOND_NS / rate_hz  # as measured
        self._guess_ns = round(self._period_ns)
        self._tick_ns = 0  # the period that device time counts in, once it is known
        self._periods_ns: deque[float] = deque(maxlen=KEPT_WINDOWS)
        self._window: Points = []
        self._window_before: Points = []

    @property
    def rate_hz(self) -> float | None:
        return SECOND_NS / self._period_ns if self._tick_ns else None

    def stamp(self, numbers: Sequence[int], arrival_ns: Sequence[int]) -> Stamps:
        if not numbers:
            return Stamps.unfitted([])
        # Only the last sample of a read says anything about time.
        points = [(number, ns) for ns, number in dict(zip(arrival_ns, numbers, strict=True)).items()]
        self._measure(points)
        tick_ns = self._tick_ns or self._guess_ns
        before = numbers[0] if self._number is None else self._number
        device_ns = [self._device_ns + (number - before) * tick_ns for number in numbers]
        floor_ns = self._floor_ns(points) - self._delay_ns
        rough_ns = [max(0, round(floor_ns + number * self._period_ns)) for number in numbers]
        if not self._tick_ns:
            stamps = Stamps(arrival_ns, device_ns, rough_ns, [self.fit.next_fit] * len(numbers))
        else:
            if rough_ns[0] - self._stamp_ns > device_ns[0] - self._device_ns + tick_ns + OUTAGE_NS:
                self.fit.restart()
            stamps = self._fitted(device_ns, arrival_ns)
        stamps = stamps._replace(stamp_ns=_rising(stamps.stamp_ns, self._stamp_ns))
        self._number, self._device_ns, self._stamp_ns = numbers[-1], device_ns[-1], stamps.stamp_ns[-1]
        return stamps

    def _fitted(self, device_ns: list[int], arrival_ns: Sequence[int]) -> Stamps:
        """The fit learns from the last sample of each read; the others lie whole periods before the newest."""
        last = dict(zip(arrival_ns, device_ns, strict=True))
        fitted = self.fit.stamp(list(last.values()), list(last))
        pace = self._period_ns / self._tick_ns
        stamp_ns = [fitted.stamp_ns[-1] - round((device_ns[-1] - ns) * pace) for ns in device_ns]
        return Stamps(arrival_ns, device_ns, stamp_ns, [fitted.fit[-1]] * len(device_ns))

    def _floor_ns(self, points: Points) -> float:
        """When sample 0 would have arrived, by the quickest of these."""
        return min([ns - number * self._period_ns for number, ns in points])

    def _measure(self, points: Points) -> None:
        window = self._window
        if len(window) >= WINDOW_READS and window[-1][1] - window[0][1] >= WINDOW_NS:
            if self._window_before:
                self._compare(self._window_before, window)
            self._window_before, self._window = window, []
        self._window += points
        if not self._periods_ns:
            (first, first_ns), (last, last_ns) = (self._window_before or self._window)[0], points[-1]
            if last > first and last_ns - first_ns > WINDOW_NS // 10:
                self._period_ns = (last_ns - first_ns) / (last - first)

    def _compare(self, before: Points, after: Points) -> None:
        slip_ns = self._floor_ns(after) - self._floor_ns(before)
        samples = (after[0][0] + after[-1][0] - before[0][0] - before[-1][0]) / 2
        if self._tick_ns:
            noise_ns = samples * median([abs(period_ns - self._period_ns) for period_ns in self._periods_ns])
            if abs(slip_ns) > max(0.7 * self._period_ns, LEAST_SLIP_NS, 6 * noise_ns):
                self._slipped(slip_ns, before[0][1], after[0][1])
        self._periods_ns.append(max(1.0, self._period_ns + slip_ns / samples))
        self._period_ns = median(self._periods_ns)
        if len(self._periods_ns) >= SETTLED_WINDOWS and abs(self._tick_ns / self._period_ns - 1) > 1.25 * TOLERANCE:
            nominal = (SECOND_NS / hz for hz in RATE_CODES if abs(self._period_ns * hz / SECOND_NS - 1) < TOLERANCE)
            self._tick_ns = round(next(nominal, self._period_ns))
            if self._tick_ns != self._guess_ns:
                self.fit.skip_fit()
            self.fit.restart()

    def _slipped(self, slip_ns: float, first_ns: int, last_ns: int) -> None:
        if slip_ns > 0:
            lost = round(slip_ns / self._period_ns)
            self._device_ns += lost * self._tick_ns
            self._on_loss(lost, first_ns, last_ns)
        if not 0 < slip_ns < OUTAGE_NS:
            self.fit.restart()


def _rising(stamp_ns: Sequence[int], after_ns: int) -> Sequence[int]:
    """These stamps, or, if they reach back to an earlier one, as many spread evenly after it."""
    if stamp_ns[0] > after_ns:
        return stamp_ns
    step_ns = max(1, (stamp_ns[-1] - after_ns) // len(stamp_ns))
    return [after_ns + step_ns * (index + 1) for index in range(len(stamp_ns))]
