"""Time each shipped model on one core in ONNX Runtime, features included. Exits 1 if a median misses its target."""

import os
import sys
import time
from collections.abc import Callable

RUNS = 100


def jobs() -> list[tuple[str, float, Callable[[], object]]]:
    """What is timed, with its target in milliseconds. No model's time depends on what a picture or a sound shows."""
    import numpy as np

    from deltarig.perception.model import load_model
    from deltarig.perception.sidewalk import segment
    from deltarig.perception.sound import classify
    from deltarig.perception.street import segment_picture
    from deltarig.sim.scene import Scene

    up, around = np.meshgrid(np.linspace(-0.39, 0.39, 128), np.linspace(0, 2 * np.pi, 1024), indexing="ij")
    rays = np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], axis=-1)
    hits = Scene().cast(1.0, rays, (0, 0, 1.3))
    xyz_m = (rays * np.where(hits.range_m < 100, hits.range_m, 0)[..., None]).astype(np.float32)
    chance = np.random.default_rng(0)
    rgb = chance.integers(256, size=(384, 512, 3), dtype=np.uint8)
    samples = chance.normal(0, 0.1, (5 * 48_000, 1)).astype(np.float32)
    sidewalk, street, sound = map(load_model, ("sidewalk", "street", "sound"))
    return [
        ("lidar scan, 128 x 1024", 25, lambda: segment(sidewalk, xyz_m, hits.reflectivity)),
        ("camera frame, 512 x 384", 50, lambda: segment_picture(street, rgb)),
        ("5 s of sound at 48 kHz", 20, lambda: classify(sound, samples, 48_000)),
    ]


def times_ms(job: Callable[[], object]) -> list[float]:
    job()
    times = []
    for _ in range(RUNS):
        start = time.perf_counter()
        job()
        times.append((time.perf_counter() - start) * 1e3)
    return sorted(times)


def main() -> int:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # before any library counts the cores
    missed = False
    for name, target_ms, job in jobs():
        times = times_ms(job)
        median_ms, slow_ms = times[RUNS // 2], times[RUNS * 95 // 100]
        missed |= median_ms > target_ms
        verdict = "MISSED" if median_ms > target_ms else "holds"
        print(f"{name}: median {median_ms:.1f} ms, 95th percentile {slow_ms:.1f} ms; {target_ms} ms {verdict}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
