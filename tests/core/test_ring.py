import errno
import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from deltarig.core.log import folder
from deltarig.core.log.disk import missing_disk
from deltarig.core.log.repair import repair_ride
from deltarig.core.log.ring import CLOSING_BYTES, Ring
from deltarig.core.settings import LogSettings
from deltarig.offline import open_ride
from deltarig.offline.verify import verify
from helpers.rides import contents, new_ride, write_ride


def used(path):
    return sum(map(len, contents(path).values()))


def left(ride):
    return [int(file.stem) for file in sorted(ride.glob("*.mcap"))]


@pytest.fixture
def rides(tmp_path):
    """Three rides of three segments, each of at least 0.1 MB."""
    return [write_ride(tmp_path, 60, size=10_000)[0] for _ in range(3)]


def full_ring(log_dir, **settings):
    current = new_ride(log_dir)
    settings.setdefault("max_size", used(log_dir) + CLOSING_BYTES)
    return Ring(LogSettings(dir=log_dir, **settings), "unit", current)


def test_the_oldest_segment_goes_and_its_ride_stays_sound(tmp_path, rides):
    assert full_ring(tmp_path).make_room(1000) == ""
    assert list(map(left, rides)) == [[1, 2], [0, 1, 2], [0, 1, 2]]
    ride = open_ride(rides[0])
    assert (verify(ride.recording).damage, ride.losses) == ([], [])
    eviction = json.loads((tmp_path / "evictions.jsonl").read_text())
    assert (eviction["ride"], eviction["segment"], eviction["pulled"]) == (rides[0].name, "000000.mcap", False)


def test_pulled_segments_go_first_even_if_kept(tmp_path, rides):
    folder.mark_kept(rides[2], True)
    (rides[2] / "000001.pulled").write_text("hash")
    assert full_ring(tmp_path).make_room(1000) == ""
    assert list(map(left, rides)) == [[0, 1, 2], [0, 1, 2], [0, 2]]


def test_a_kept_ride_stays_and_an_emptied_one_goes(tmp_path, rides):
    ring = full_ring(tmp_path)
    folder.mark_kept(rides[0], True)
    assert ring.make_room(used(rides[1]) + 5000) == ""
    assert (left(rides[0]), rides[1].exists(), left(rides[2])) == ([0, 1, 2], False, [1, 2])


def test_stop_overwrites_nothing_unpulled(tmp_path, rides):
    ring = full_ring(tmp_path, when_full="stop")
    before = contents(tmp_path)
    assert "full" in ring.make_room(1000)
    assert contents(tmp_path) == before


def test_imported_and_foreign_rides_are_never_touched(tmp_path):
    write_ride(tmp_path, origin="import")
    write_ride(tmp_path, unit="another")
    ring = full_ring(tmp_path, max_size=10**6)
    before = contents(tmp_path)
    assert "full" in ring.make_room(10**6)
    assert contents(tmp_path) == before


@pytest.fixture
def disk(tmp_path, monkeypatch):
    """A disk of 5 MB, of which `others` is not ours."""
    state = SimpleNamespace(others=0)
    usage = lambda _: SimpleNamespace(total=5 * 10**6, free=5 * 10**6 - state.others - used(tmp_path))  # noqa: E731
    monkeypatch.setattr(shutil, "disk_usage", usage)
    return state


def test_another_program_that_fills_the_disk_costs_only_pulled_data(tmp_path, rides, disk):
    (rides[1] / "000000.pulled").write_text("hash")
    ring = full_ring(tmp_path, max_size=10**9)
    disk.others = 5 * 10**6 - used(tmp_path)
    assert ring.make_room(1000) == "the disk is full"
    assert list(map(left, rides)) == [[0, 1, 2], [1, 2], [0, 1, 2]]
    disk.others = 0
    assert ring.make_room(1000) == ""


def test_a_disk_smaller_than_the_limit_is_a_ring_too(tmp_path, rides, disk):
    disk.others = 4 * 10**6 - used(tmp_path)
    ring = full_ring(tmp_path, max_size=10**9)
    for number in range(25):
        assert ring.make_room(50_000) == ""
        (folder.ride_folders(tmp_path)[-1] / f"{number:06d}.mcap").write_bytes(bytes(50_000))
    assert (rides[0].exists(), left(rides[2])) == (False, [0, 1, 2])


def test_a_disk_that_is_not_mounted_is_noticed(tmp_path):
    fstab = tmp_path / "fstab"
    fstab.write_text(f"# a comment\n/dev/sda1 / ext4 defaults\nLABEL=rides {tmp_path}/data ext4 nofail 0 2\n")
    assert missing_disk(LogSettings(dir=tmp_path / "data/rides"), fstab) == tmp_path / "data"
    assert missing_disk(LogSettings(dir=tmp_path / "rides"), fstab) is None
    assert missing_disk(LogSettings(dir=tmp_path / "rides", disk=tmp_path), fstab) == tmp_path
    assert missing_disk(LogSettings(dir="/proc/rides", disk="/proc"), fstab) is None


def test_a_ride_that_is_moved_away_frees_its_room(tmp_path, rides):
    ring = full_ring(tmp_path)
    shutil.rmtree(rides[1])
    assert ring.make_room(100_000) == ""
    assert left(rides[0]) == [0, 1, 2]


def test_just_under_the_floor_old_data_still_makes_way_for_new(tmp_path, rides, disk):
    disk.others = 4_100_000 - used(tmp_path)
    ring = full_ring(tmp_path, max_size=10**9, min_free=1_200_000)
    assert [ring.make_room(10_000) for _ in range(5)] == [""] * 5
    assert list(map(left, rides)) == [[1, 2], [0, 1, 2], [0, 1, 2]]


def test_an_eviction_is_logged_before_it_is_made(tmp_path, rides, monkeypatch):
    ring, seen = full_ring(tmp_path), []
    monkeypatch.setattr(
        os, "fsync", lambda _: seen.append((left(rides[0]), (tmp_path / "evictions.jsonl").read_text()))
    )
    ring.make_room(1000)
    assert seen[0][0] == [0, 1, 2] and "000000.mcap" in seen[0][1]


def test_an_eviction_reads_only_the_rides_that_have_changed(tmp_path, rides, monkeypatch):
    ring, read, scandir = full_ring(tmp_path), set(), os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: read.add(path) or scandir(path))
    ring.make_room(1000)
    assert read.intersection(rides) == {rides[0]}


def test_a_pull_that_comes_later_is_seen(tmp_path, rides):
    for ride in rides:
        os.utime(ride, (0, 0))
    ring = full_ring(tmp_path)
    (rides[2] / "000001.pulled").write_text("hash")
    assert ring.make_room(1000) == ""
    assert list(map(left, rides)) == [[0, 1, 2], [0, 1, 2], [0, 2]]


def test_a_lowered_limit_is_reached_a_little_with_each_write(tmp_path, monkeypatch):
    monkeypatch.setattr("deltarig.core.log.ring.SHRINK_S", 0)
    ride, _ = write_ride(tmp_path, 60, size=100_000, segment_s=0.5)
    ring, before = full_ring(tmp_path, max_size=2 * 10**6), len(left(ride))
    assert (ring.make_room(1000), len(left(ride))) == ("", before - 1)
    assert not any(ring.make_room(1000) for _ in range(before))
    assert 0 < used(ride) < 2 * 10**6


def test_a_ride_whose_removal_was_cut_is_removed_at_the_next_start(tmp_path, rides):
    remains = rides[0].rename(tmp_path / f"{folder.GOING}{rides[0].name}")
    full_ring(tmp_path)
    assert not remains.exists()


def test_a_backup_of_hard_links_keeps_its_data(tmp_path, rides, tmp_path_factory):
    backup = shutil.copytree(rides[0], tmp_path_factory.mktemp("backup") / "ride", copy_function=os.link)
    before = contents(backup)
    assert full_ring(tmp_path).make_room(used(rides[0])) == ""
    assert (rides[0].exists(), contents(backup)) == (False, before)


def test_an_older_releases_half_made_eviction_is_finished_without_harm_to_a_backup(tmp_path, rides):
    os.link(rides[0] / "000000.mcap", tmp_path / "backup")
    marker = (rides[0] / "000000.mcap").rename(rides[0] / "000000.evicted")
    before = marker.read_bytes()
    repair_ride(rides[0])
    assert (marker.read_bytes(), (tmp_path / "backup").read_bytes()) == (b"", before)


@pytest.mark.parametrize("moved", [".", "000000.mcap"])
def test_what_was_archived_and_linked_back_is_left_alone(tmp_path, rides, tmp_path_factory, moved):
    archive = tmp_path_factory.mktemp("archive")
    (rides[0] / moved).symlink_to(shutil.move(rides[0] / moved, archive / "moved"))
    before = contents(archive)
    assert "full" in full_ring(tmp_path).make_room(10**9)
    assert (contents(archive), (rides[0] / moved).is_symlink(), rides[1].exists()) == (before, True, False)


def test_segments_whose_going_frees_nothing_are_not_given_up_for_free_space(tmp_path, rides, disk, tmp_path_factory):
    shutil.copytree(rides[0], tmp_path_factory.mktemp("backup") / "ride", copy_function=os.link)
    disk.others = 4_100_000 - used(tmp_path)
    assert full_ring(tmp_path, max_size=10**9, min_free=1_200_000).make_room(10_000) == ""
    assert list(map(left, rides)) == [[0, 1, 2], [1, 2], [0, 1, 2]]


def test_a_users_file_stays_and_takes_none_of_the_rings_room(tmp_path, rides):
    ring = full_ring(tmp_path)
    (rides[0] / "gopro.mp4").write_bytes(bytes(10**6))
    assert ring.make_room(used(rides[1]) - 5000) == ""
    assert (list(map(left, rides)), (rides[0] / "gopro.mp4").stat().st_size) == ([[], [0, 1, 2], [0, 1, 2]], 10**6)
    assert open_ride(rides[0]).evicted == 3


def test_a_ride_that_cannot_be_changed_is_passed_over_unlogged_and_tried_again(tmp_path, rides, monkeypatch):
    monkeypatch.setattr("deltarig.core.log.ring.RETRY_S", 0)
    ring, before, unlink = full_ring(tmp_path), contents(rides[0]), Path.unlink
    freed = (rides[1] / "000000.mcap").stat().st_size

    def refuse(path, **options):
        if path.parent == rides[0] and path.suffix == folder.CLOSED:
            raise PermissionError(errno.EPERM, "not permitted")
        unlink(path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", refuse)
        assert (ring.make_room(1000), ring.stuck, contents(rides[0])) == ("", {rides[0]}, before)
    assert json.loads((tmp_path / "evictions.jsonl").read_text())["ride"] == rides[1].name
    assert (ring.make_room(freed + 10_000), ring.stuck, left(rides[0])) == ("", set(), [1, 2])


def test_under_a_former_name_pulled_segments_go_first_and_the_rest_never(tmp_path, rides):
    former, _ = write_ride(tmp_path, 60, size=10_000, unit="former")
    (former / "000001.pulled").write_text("hash")
    limit = sum(map(used, rides)) + (former / "000001.mcap").stat().st_size + CLOSING_BYTES
    ring = full_ring(tmp_path, max_size=limit)
    assert ring.make_room(1000) == ""
    assert (left(former), left(rides[0])) == ([0, 2], [0, 1, 2])
    assert "full" in ring.make_room(10**9)
    assert left(former) == [0, 2]
