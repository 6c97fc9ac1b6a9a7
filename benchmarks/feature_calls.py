"""The features through the Python API, and through the two pages. Each returns how much it made."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from feature_inputs import Size

REQUESTS = 9


def _open(size: Size, name: str) -> Any:
    from deltarig.offline import open_ride

    return open_ride(size.ride(name))


def scans(size: Size, out: Path) -> int:
    return sum(
        bool(each.range_mm.any() and each.reflectivity.any()) for each in _open(size, "capture").scans().decoded()
    )


def pictures(size: Size, out: Path) -> int:
    return sum(picture.rgb.ndim == 3 for picture in _open(size, "rig").pictures())


def table(size: Size, out: Path) -> int:
    return len(_open(size, "gnss").table("gnss"))


def sound(size: Size, out: Path) -> int:
    ride = _open(size, "street")
    return len(ride.sound(*ride.span_ns).samples)


def frames(size: Size, out: Path) -> int:
    return sum(
        bool(each.scan.corrected().size and each.picture.left.size) for each in _open(size, "processed").frames()
    )


def export(size: Size, out: Path, form: str) -> None:
    from deltarig.offline.export import export as exporting

    exporting(_open(size, "processed"), form, out / "made")


def _median_s(job: Callable[[int], object]) -> float:
    times_s = []
    for number in range(REQUESTS):
        began_s = time.perf_counter()
        assert job(number)
        times_s.append(time.perf_counter() - began_s)
    return median(times_s)


def _answer(client: Any, path: str, body: dict[str, Any] | None = None) -> bytes:
    response = client.ask(path, body)
    assert response.status == 200, f"{path}: {response.status} {response.data}"
    return response.data


def status_page(size: Size, out: Path) -> dict[str, float]:
    """All that the page asks when it is opened, while the unit records."""
    from deltarig.sim.rig import Rig
    from helpers.page_rig import ANY_PORT, Client

    for number in range(1, size.rides + 1):
        (out / f"{number:06d}-0123abcd").mkdir()
    with Rig(["gnss"], web=ANY_PORT, log={"dir": str(out)}, perception={"steps": []}) as rig:
        rig.start()
        client, paths = Client(rig), ["/", "/page.js", "/page.css", "/api/status", "/api/route", "/api/rides"]
        wall_s = _median_s(lambda _: all(_answer(client, path) for path in paths))
        return {"wall_s": wall_s, "made": client.get("rides")["total"]}


def label_page(size: Size, out: Path, clicking: bool = False) -> dict[str, float]:
    """Moving to another frame, which fetches both views; or a click on a picture that SAM 2 has read."""
    import threading

    from deltarig.pages.label.editor import LabelEditor
    from deltarig.pages.label.server import open_page
    from helpers.page_rig import Client

    segment = None
    if clicking:
        from deltarig.places import SAM
        from deltarig.places.sam import Sam

        segment = Sam(SAM).mask
    link, server, listening = open_page(LabelEditor(_open(size, "processed"), out, []), segment)
    threading.Thread(target=server.run, args=([listening],), daemon=True).start()
    client = Client(None, link)
    ride = client.get("ride")

    def move(number: int) -> bool:
        moment = ride["first"] + 5 * number % (ride["last"] - ride["first"])
        asks = (f"?sensor={sensor}&moment={moment}" for sensor in ("camera", "lidar"))
        return all(_answer(client, f"/api/{what}{ask}") for ask in asks for what in ("frame", "image", "overlay"))

    def click(number: int) -> bool:
        _answer(client, "/api/click", {"moment": ride["first"], "label": 2, "click": [100 + 40 * number, 250]})
        return bool(json.loads(_answer(client, f"/api/frame?moment={ride['first']}"))["shares"])

    return {"wall_s": _median_s(click if clicking else move), "made": REQUESTS}
