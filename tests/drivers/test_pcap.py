import io
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deltarig.core.errors import InputError
from deltarig.drivers.ouster.pcap import LOOPBACK, Datagram, read_datagrams, write_datagrams, write_header

DATAGRAMS = st.lists(
    st.builds(
        Datagram, st.integers(0, 2**50).map(lambda us: us * 1000), st.integers(0, 65535), st.binary(), st.just(LOOPBACK)
    ),
    max_size=8,
)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("pcap") / "x.pcap"

    def read(data):
        path.write_bytes(data)
        return list(read_datagrams(path))

    return read


def written(datagrams):
    file = io.BytesIO()
    write_header(file)
    write_datagrams(file, datagrams)
    return file.getvalue()


def fragments(payload, identity=7):
    """IP packets of one datagram to port 7502, 16 bytes in each."""
    body = struct.pack("!4H", 1, 7502, 8 + len(payload), 0) + payload
    for at in range(0, len(body), 16):
        part, flags = body[at : at + 16], at // 8 | (0x2000 if at + 16 < len(body) else 0)
        yield struct.pack("!BxHHHBB2x4s4x", 0x45, 20 + len(part), identity, flags, 64, 17, LOOPBACK) + part


def capture(packets, link=1, prefix=bytes(12) + b"\x08\x00"):
    """Big-endian and in nanoseconds, unlike what we write, with each frame padded as Ethernet does."""
    frames = [(prefix + packet).ljust(60, b"\0") for packet in packets]
    header = struct.pack(">IHHiIII", 0xA1B23C4D, 2, 4, 0, 0, 65535, link)
    return header + b"".join(struct.pack(">4I", 1, 2, len(frame), len(frame)) + frame for frame in frames)


@given(DATAGRAMS)
def test_what_is_written_is_read_back(read, datagrams):
    assert read(written(datagrams)) == datagrams


def test_the_ip_checksum_is_right():
    assert sum(struct.unpack_from("!10H", written([Datagram(0, 7502, bytes(65_507))]), 54)) % 0xFFFF == 0


@given(st.binary(max_size=100), st.randoms())
def test_fragments_are_joined_in_any_order(read, payload, chance):
    parts = list(fragments(payload))
    chance.shuffle(parts)
    assert read(capture(parts)) == [Datagram(1_000_000_002, 7502, payload)]


def test_an_unfinished_datagram_does_not_spoil_the_next_with_its_id(read):
    assert [each.payload for each in read(capture([*[*fragments(b"a" * 50)][:-1], *fragments(b"b" * 50)]))] == [
        b"b" * 50
    ]


@pytest.mark.parametrize(
    ("link", "prefix"),
    [(1, bytes(12) + b"\x81\x00\x00\x05\x08\x00"), (113, bytes(14) + b"\x08\x00"), (276, b"\x08\x00" + bytes(18))],
)
def test_vlans_and_captures_of_any_interface_are_read(read, link, prefix):
    assert [each.payload for each in read(capture(fragments(b"hello"), link, prefix))] == [b"hello"]


@given(DATAGRAMS, st.data())
def test_a_cut_is_an_error_unless_between_packets(read, datagrams, data):
    whole = written(datagrams)
    cut = whole[: data.draw(st.integers(0, len(whole)))]
    if cut not in [written(datagrams[:count]) for count in range(len(datagrams) + 1)]:
        with pytest.raises(InputError, match=r"cut short|not a pcap"):
            read(cut)


def block(order, kind, body):
    body += bytes(-len(body) % 4)
    size = struct.pack(order + "I", len(body) + 12)
    return struct.pack(order + "I", kind) + size + body + size


def section(packets, order="<", resolution=6, offset_s=0, ticks=0):
    """The blocks of a pcapng section. Its packets are of its second interface; the first is Bluetooth."""
    options = struct.pack(order + "HH8sHHB3xHHq4x", 2, 5, b"enp1s", 9, 1, resolution, 14, 8, offset_s)
    frames = [(0, b"beep"), *((1, bytes(12) + b"\x08\x00" + packet) for packet in packets)]
    return [
        block(order, 0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1)),
        block(order, 1, struct.pack(order + "HHI", 201, 0, 0)),
        block(order, 1, struct.pack(order + "HHI", 1, 0, 0) + options),
        *(
            block(order, 6, struct.pack(order + "5I", number, *divmod(ticks, 2**32), len(frame), len(frame)) + frame)
            for number, frame in frames
        ),
        block(order, 5, bytes(12)),  # statistics
    ]


@given(st.binary(max_size=60), st.permutations("<>"), st.integers(0, 2**31), st.integers(0, 1000))
def test_each_pcapng_section_has_its_own_byte_order_and_unit_of_time(read, payload, orders, time_s, offset_s):
    decimal = section(fragments(payload), orders[0], 9, 0, time_s * 10**9 + 1)
    binary = section(fragments(payload), orders[1], 128 + 10, offset_s, time_s * 1024 + 512)
    times_ns = time_s * 10**9 + 1, (time_s + offset_s) * 10**9 + 500_000_000
    assert read(b"".join(decimal + binary)) == [Datagram(time_ns, 7502, payload) for time_ns in times_ns]


def test_a_pcapng_that_is_cut_within_a_block_or_has_no_ethernet_is_refused(read):
    blocks = section(fragments(b"hello"))
    for count in range(len(blocks)):
        with pytest.raises(InputError, match="cut short"):
            read(b"".join(blocks[: count + 1])[:-3])
    with pytest.raises(InputError, match="link type 201"):
        read(b"".join(section([])))


@given(st.integers(0, 400), st.binary(min_size=1, max_size=4), st.booleans())
def test_damage_raises_nothing_but_an_input_error(read, at, junk, is_pcapng):
    whole = b"".join(section(fragments(bytes(50)))) if is_pcapng else capture(fragments(bytes(50)))
    try:
        datagrams = read(whole[:at] + junk + whole[at + len(junk) :])
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert len(datagrams) <= 2
