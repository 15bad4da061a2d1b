import gzip
import struct
import threading

import numpy as np
import pytest
from scapy.layers.inet import UDP
from scapy.utils import wrpcap, wrpcapng

from edge_servers.capture.files import CaptureWarning, read_capture
from flids_core.errors import FlidsError
from tests.edge_servers.handmade import START, between, spaced

FRAMES = spaced((between() / UDP(dport=port) / bytes(port) for port in range(1, 21)), 0.125)


def pcapng(frames, order="<", resolution=6, offset=0, links=(1,)):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        size = struct.pack(f"{order}I", len(body) + 12)
        return struct.pack(f"{order}I", kind) + size + body + size

    options = struct.pack(f"{order}HHB3xHHqI", 9, 1, resolution, 14, 8, offset, 0)
    blocks = [block(0x0A0D0D0A, struct.pack(f"{order}IHHq", 0x1A2B3C4D, 1, 0, -1))]
    blocks += [block(1, struct.pack(f"{order}HHI", link, 0, 0) + options) for link in links]
    blocks.append(block(5, bytes(12)))
    for number, frame in enumerate(frames):
        per_second = 2 ** (resolution & 127) if resolution & 128 else 10**resolution
        ticks = divmod(int((frame.time - offset) * 8) * per_second // 8, 1 << 32)
        header = struct.pack(f"{order}5I", number % len(links), *ticks, len(frame), len(frame))
        blocks.append(block(6, header + bytes(frame)))
    return b"".join(blocks)


WRITERS = {
    "pcap": lambda path: wrpcap(str(path), FRAMES),
    "big-endian": lambda path: wrpcap(str(path), FRAMES, endianness=">"),
    "nanoseconds": lambda path: wrpcap(str(path), FRAMES, nano=True),
    "gzipped": lambda path: wrpcap(str(path), FRAMES, gz=True),
    "scapy's pcapng": lambda path: wrpcapng(str(path), FRAMES),
    "big-endian pcapng": lambda path: path.write_bytes(pcapng(FRAMES, ">", 9)),
    "binary ticks": lambda path: path.write_bytes(pcapng(FRAMES, resolution=128 + 10, offset=99)),
    "two sections": lambda path: path.write_bytes(pcapng(FRAMES[:7], ">") + pcapng(FRAMES[7:])),
    "gzipped pcapng": lambda path: path.write_bytes(gzip.compress(pcapng(FRAMES))),
}


def read(path):
    return np.concatenate(list(read_capture(path)))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "misnamed.txt"


@pytest.mark.parametrize("form", WRITERS)
def test_every_form_of_a_capture_gives_the_same_packets(form, path):
    WRITERS[form](path)
    packets = read(path)
    assert packets["dst_port"].tolist() == packets["payload"].tolist() == list(range(1, 21))
    assert packets["time"] - START == pytest.approx(np.arange(20) * 0.125, abs=1e-6)


@pytest.mark.parametrize("form", WRITERS)
def test_a_capture_that_is_cut_short_gives_its_start_and_a_warning(form, path):
    WRITERS[form](path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.warns(CaptureWarning, match="cut short after 1[0-9] packets"):
        ports = read(path)["dst_port"].tolist()
    assert ports == list(range(1, len(ports) + 1))


def test_a_record_of_absurd_length_ends_the_reading(path):
    WRITERS["pcap"](path)
    path.write_bytes(path.read_bytes() + b"\xff" * 100)
    with pytest.warns(CaptureWarning, match="damaged after 20 packets"):
        assert len(read(path)) == 20


def test_a_long_capture_comes_in_batches_and_reports_its_progress(path):
    WRITERS["pcap"](path)
    content = path.read_bytes()
    path.write_bytes(content[:24] + content[24:] * 20_000)
    shares = []
    batches = list(read_capture(path, shares.append))
    assert np.concatenate(batches)["dst_port"].tolist() == list(range(1, 21)) * 20_000
    assert max(map(len, batches)) < 80_000
    assert shares == sorted(shares)
    assert shares[0] < shares[-1] == 1


def test_an_interface_of_an_unknown_type_is_left_out_with_a_warning(path):
    path.write_bytes(pcapng(FRAMES, links=(1, 127)))
    with pytest.warns(CaptureWarning, match="10 packets of link type 127"):
        assert len(read(path)) == 10


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"file,kind\n" * 10, "is not a capture"),
        (gzip.compress(b"file,kind\n" * 10), "is not a capture"),
        (b"\x1f\x8bnot gzip", "is not a capture"),
        (struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 127), "link type 127"),
        (pcapng(FRAMES, links=(189,)), "link type 189"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(content, cause, path):
    path.write_bytes(content)
    with pytest.raises(FlidsError, match=cause):
        read(path)


def test_a_missing_file_and_a_folder_are_refused(tmp_path):
    for path, cause in ((tmp_path / "absent", "No such file"), (tmp_path, "Is a directory")):
        with pytest.raises(FlidsError, match=cause):
            read(path)


def test_a_reader_that_is_given_up_leaves_no_thread(tmp_path):
    wrpcap(str(tmp_path / "some.pcap"), FRAMES)
    before, batches = set(threading.enumerate()), read_capture(tmp_path / "some.pcap")
    assert len(next(batches)) == len(FRAMES)
    batches.close()
    assert set(threading.enumerate()) <= before
