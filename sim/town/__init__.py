"""A seeded town whose streets bend, climb, cross and never repeat, and rides through it with known truth.

    ride = TownRide(Town(seed=1), length_m=1000, again="opposite")
    folder = ride.store(Path("rides"), reception=Reception(wander_m=1.0, outages_s=[(150, 210)]))
    ride.world_from_body(stamps_ns)  # the truth, [..., 4, 4]

The same arguments give the same ride in any process, and only `store` casts rays. The scene's time 0 has the stamp
`offline.importing.START_NS`. The world is east, north, up from the town's middle, which lies at `scene.START_LAT_DEG`,
`START_LON_DEG` and `START_HEIGHT_M`; `geodetic` gives any place of it on Earth. The body is x forward, y left, z up,
from the ground under the scooter.

| for | give |
| --- | --- |
| RTK, outages, jumps or wrong first fixes | `store(reception=...)`, from `sim.reception` |
| No receiver | `store(folder, ["lidar", "imu"])` |
| A stated mount that is wrong | `store(sensors={"lidar": {"mount": {"xyz_m": [0, 0, 1.264], "rpy_deg": [2, 5, 4]}}})` |
| A stretch with no features | `Town(seed, bare="corridor")`, or `"field"` |
| Narrow gaps, steps, low signs, and sides with no sidewalk | `Town(seed, hazards=True)` |
| Other materials, kerbs and sensors than any model has learnt | `foreign.ForeignRide(foreign.ForeignTown(seed))` |
| A second ride | `TownRide(town, day=1)`; with `route_day=0`, along the first one's streets |
| The true mounts and biases | `ride.mounts_m` (none is turned), and `ride.bias` |
| The true edges, widths, slopes, kerbs and ramps | `town.sidewalks` |
| All that a survey measures, every 10 cm | `truth.truth_near(town, places_m)` |
"""

from deltarig.sim.town.ride import Town, TownRide, geodetic

__all__ = ["Town", "TownRide", "geodetic"]
