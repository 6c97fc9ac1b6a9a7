import hashlib
import io
import json
from dataclasses import replace

import pytest

from deltarig.core.errors import InputError
from deltarig.core.source import Sink, Source
from deltarig.drivers.ouster.files import export_raw, open_capture
from deltarig.drivers.ouster.packets import LIDAR, unpack
from deltarig.drivers.ouster.pcap import LOOPBACK, read_datagrams, write_datagrams, write_header
from deltarig.sim.ouster_packets import metadata
from helpers.support import real_data, records_of

STREET, SMALL = "OS-2-128-U1_v2.3.0_1024x10", "OS-0-32-U1_v2.2.0_1024x10"
DIGESTED = [STREET, SMALL, "OS-1-32-G_v2.1.1_1024x10"]
OTHERS = ["OS-1-128_v2.3.0_1024x10_lb_n3", "OS-1-64_1024x10_fw20", "crc_test", "duplicate_id", "windowed_frame1"]


def files(name):
    return real_data(f"ouster/{name}.pcap"), real_data(f"ouster/{name}.json")


def imported(name, at_ns=10**9):
    source = Source("import", Sink())
    times = list(open_capture(*files(name)).play(source, at_ns))
    assert times == sorted(times) and times[0] >= at_ns
    return source.sink.records


def sdk_payloads(pcap):
    from ouster.sdk.core import SensorInfo
    from ouster.sdk.pcap import PcapPacketSource

    info = SensorInfo(pcap.with_suffix(".json").read_text())
    return [bytes(packet.buf) for _, packet in PcapPacketSource(str(pcap), sensor_info=[info])]


@pytest.mark.parametrize("name", DIGESTED + OTHERS)
def test_the_sdk_reads_the_same_packets_from_an_export_as_from_the_capture(name, tmp_path):
    records = imported(name)
    assert {record.message.codec for record in records if record.channel.stream == "lidar"} == {LIDAR}
    events = [record.message.WhichOneof("what") for record in records if record.channel.kind == "events"]
    assert set(events) == {"run_end"}
    assert export_raw(records, tmp_path, "lidar") == []
    assert sorted(path.name for path in tmp_path.iterdir()) == ["lidar.json", "lidar.pcap"]
    assert sdk_payloads(tmp_path / "lidar.pcap") == sdk_payloads(files(name)[0])


@pytest.mark.parametrize("name", DIGESTED)
def test_an_export_has_the_published_digests(name, tmp_path):
    from ouster.sdk import open_source

    export_raw(imported(name), tmp_path, "lidar")
    (frame,) = next(iter(open_source(str(tmp_path / "lidar.pcap"), meta=[str(tmp_path / "lidar.json")])))
    published = json.loads(real_data(f"ouster/{name}_digest.json").read_text())["scans"][0]
    for field in ("RANGE", "REFLECTIVITY"):
        assert hashlib.md5(frame.field(field).tobytes()).hexdigest() == published[field]


def test_runs_share_a_file_unless_their_metadata_differs(tmp_path):
    records = imported(SMALL) + imported("crc_test", 2 * 10**9) + imported(SMALL, 3 * 10**9)
    (note,) = export_raw(sorted(records, key=lambda record: record.channel.kind), tmp_path, "roof")
    assert "roof-2" in note
    assert sdk_payloads(tmp_path / "roof.pcap") == sdk_payloads(files(SMALL)[0]) * 2
    assert sdk_payloads(tmp_path / "roof-2.pcap") == sdk_payloads(files("crc_test")[0])


def test_a_damaged_scan_is_left_out_and_noted(tmp_path):
    whole, partial = (record for record in imported("crc_test") if record.channel.kind == "lidar")
    damaged = replace(whole, payload=whole.payload[:5000] + bytes(50) + whole.payload[5050:])
    assert export_raw([damaged, partial], tmp_path, "lidar") == ["lidar: left out 1 damaged messages"]
    assert len(list(read_datagrams(tmp_path / "lidar.pcap"))) == 2


def test_metadata_of_a_sensor_that_sends_no_scans_is_refused(tmp_path):
    (tmp_path / "off.json").write_text(json.dumps(metadata({"lidar_mode": "1024x10", "udp_dest": ""}, 1)))
    with pytest.raises(InputError, match="no scans are sent"):
        open_capture(tmp_path / "any.pcap", tmp_path / "off.json")


def test_a_capture_is_dated_by_its_first_packet():
    capture = open_capture(*files(STREET))
    assert (capture.utc_ns, capture.duration_ns) == (1_650_411_847_014_372_000, pytest.approx(10**8, rel=0.05))


@pytest.mark.parametrize(
    ("capture", "described", "words"),
    [(STREET, SMALL, "24832 bytes"), ("crc_test", SMALL, "sensor 122247000785"), ("duplicate_id", STREET, "8448")],
)
def test_wrong_metadata_is_refused(capture, described, words):
    with pytest.raises(InputError, match=f"do not match the metadata.*{words}"):
        open_capture(files(capture)[0], files(described)[1])


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda data: data[:-100], "cut short"),
        (lambda data: data[:24], "no UDP datagrams"),
        (lambda data: data[:24] + bytes(4096), "damaged"),
        (lambda data: b"", "not a pcap"),
        (lambda data: b"\n\r\r\n" + data, "pcapng"),
    ],
)
def test_a_bad_capture_is_refused_on_opening(spoil, words, tmp_path):
    pcap, described = files(SMALL)
    (tmp_path / "bad").write_bytes(spoil(pcap.read_bytes()))
    with pytest.raises(InputError, match=words):
        open_capture(tmp_path / "bad", described)


def sent_by(name, address, ports=None):
    """A real capture's frames, as if they came from 192.0.2.ADDRESS and went to these ports."""
    frames = []
    for each in read_datagrams(files(name)[0]):
        port = (ports or {}).get(each.port, each.port)
        write_datagrams(file := io.BytesIO(), [each._replace(time_ns=10**18, port=port)])
        frames.append(file.getvalue().replace(LOOPBACK, bytes([192, 0, 2, address]), 1))
    return frames


def interleaved(path, *captures):
    with path.open("wb") as file:
        write_header(file)
        file.writelines(frame for _, frame in sorted(pair for each in captures for pair in enumerate(each)))
    return path


def packets_of(pcap, described):
    source = Source("import", Sink())
    list(open_capture(pcap, files(described)[1]).play(source, 10**9))
    streams = {kind: records_of(source, kind) for kind in ("lidar", "lidar_imu")}
    return {
        kind: [p for each in records for p in unpack(each.channel, each.message)] for kind, records in streams.items()
    }


@pytest.mark.parametrize("ports", [None, {7503: 7502}, {7502: 7504, 7503: 7505}])
@pytest.mark.parametrize("other", ["crc_test", "OS-1-64_1024x10_fw20"])
def test_only_the_described_sensor_is_taken_whichever_ports_are_shared(other, ports, tmp_path):
    pcap = interleaved(tmp_path / "two.pcap", sent_by(other, 1) * 3, sent_by(SMALL, 2, ports))
    packets = packets_of(pcap, SMALL)
    assert packets == packets_of(files(SMALL)[0], SMALL)
    assert (len(packets["lidar"]), len(packets["lidar_imu"])) == (64, 10)


def test_two_sensors_that_no_serial_number_tells_apart_are_refused(tmp_path):
    legacy = "OS-1-64_1024x10_fw20"
    pcap = interleaved(tmp_path / "two.pcap", sent_by(legacy, 1), sent_by(legacy, 2))
    with pytest.raises(InputError, match=r"192\.0\.2\.1 and 192\.0\.2\.2 fit alike.*tcpdump"):
        packets_of(pcap, legacy)


def test_wiresharks_pcapng_holds_what_its_pcap_does():
    converted, original = real_data("../cases/pcapng/in.pcapng"), files("windowed_frame1")[0]
    assert list(read_datagrams(converted)) == list(read_datagrams(original))
