import inspect
import mmap
import os
import runpy
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from ctypes import CDLL
from functools import wraps
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Dot1Q
from scapy.utils import rdpcap

from edge_servers.capture.ring import Ring
from edge_servers.header_samples import MOST_PACKETS, HeaderSamples
from flids_core.errors import FlidsError
from tests.edge_servers.handmade import CLIENT, SERVER, ether
from tests.ryu_apps.stand_ins import alert

NEW_NETWORK = 0x40000000


def on_a_veth_pair(test):
    """Runs in a thread with a network namespace of its own, which ends with it."""

    def sandboxed():
        if os.geteuid() != 0 or CDLL(None).unshare(NEW_NETWORK) != 0:
            pytest.skip("needs root, to make a network namespace")
        commands = ["link add name sender type veth peer name listener"]
        for name in ("sender", "listener"):
            commands += [f"link set {name} addrgenmode none", f"link set {name} up"]
        subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)
        with Ring("listener") as ring, socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as sender:
            sender.bind(("sender", 0))
            test(ring, sender.send)

    def run():
        with ThreadPoolExecutor(1) as thread:
            thread.submit(sandboxed).result()

    run = wraps(test)(run)
    del run.__wrapped__
    return run


def copy(*vlans, size=10):
    frame = ether()
    for vlan in vlans:
        frame /= Dot1Q(vlan=vlan)
    return bytes(frame / IP(src=CLIENT, dst=SERVER) / UDP() / bytes(size))


def drain(ring):
    batches = [ring.read(5)]
    while len(batches[-1]):
        batches.append(ring.read(0.2))
    return np.concatenate(batches)


@on_a_veth_pair
def test_the_outer_tag_is_the_port_of_entry_and_floods_are_ignored(ring, send):
    for frame in (copy(7), copy(4095), copy(3, 9), copy(), copy(2, size=1000)):
        send(frame)
    packets = drain(ring)
    assert packets["in_port"].tolist() == [7, 3, 0, 2]
    assert packets["payload"].tolist() == [10, 10, 10, 1000]
    assert ring.missed() == 0


@on_a_veth_pair
def test_only_frames_for_the_given_address_are_read(unfiltered, send):
    with Ring("listener", "02:aa:bb:cc:dd:ee") as ring:
        for port, address in enumerate(("02aabbccddee", "06aabbccddee", "02aabbccddef"), start=1):
            send(bytes.fromhex(address) + copy(port)[6:])
        assert drain(ring)["in_port"].tolist() == [1]


@on_a_veth_pair
def test_packets_that_find_no_room_are_counted_and_reading_goes_on(ring, send):
    frame, count = copy(1, size=200), len(ring._data) // 160
    for _ in range(count):
        send(frame)
    kept, missed = len(drain(ring)), ring.missed()
    assert missed > 0
    assert kept + missed == count
    send(frame)
    assert (len(drain(ring)), ring.missed()) == (1, 0)


def test_an_unknown_interface_is_refused():
    with pytest.raises(FlidsError, match="Cannot capture on no-such-link"):
        Ring("no-such-link")


@on_a_veth_pair
def test_an_alert_keeps_a_bounded_sample_of_its_own_packets(ring, send):
    wanted = {"src_ip": CLIENT, "dest_ip": SERVER, "ip_proto": 17, "dest_port": 53}
    frames = [copy(7, size=1000), copy(8)] * 150 + [copy(9)] * 3
    for frame in frames:
        send(frame)
    drain(ring)
    with TemporaryDirectory() as folder:
        samples = HeaderSamples(ring, Path(folder))
        samples.want([alert(port, **wanted, in_port=port) for port in (6, 7, 9)])
        while samples.writing is None:
            samples.take()
        samples.writing.result()
        kept = {int(file.stem, 16): rdpcap(str(file)) for file in Path(folder).iterdir()}
    assert {port: len(packets) for port, packets in kept.items()} == {7: MOST_PACKETS, 9: 3}
    assert {(one.dst, one[IP].src, one.wirelen) for one in kept[7]} == {
        ("00:00:00:00:00:00", CLIENT, 1042)
    }


@on_a_veth_pair
def test_frames_that_the_kernel_has_written_over_are_not_recent(ring, send):
    send(copy(7))
    drain(ring)
    assert len(ring.recent(1 << 20)[1]) == 1
    frame = copy(8, size=1000)
    for _ in range(len(ring._data) // 200):
        send(frame)
    assert len(ring.recent(1 << 20)[1]) == 0


@pytest.mark.parametrize("page", [4096, 16384, 65536])
def test_a_block_of_the_ring_is_whole_pages(page, monkeypatch):
    monkeypatch.setattr(mmap, "PAGESIZE", page)
    assert runpy.run_path(inspect.getfile(Ring))["_BLOCK_SIZE"] % page == 0
