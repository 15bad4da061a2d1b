import os
import subprocess
import sys

import pytest
from scapy.contrib.mpls import MPLS
from scapy.layers import inet6
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_NOP, fragment
from scapy.layers.l2 import ARP, CookedLinux, CookedLinuxV2, Dot1AD, Dot1Q, Loopback
from scapy.layers.ppp import PPP, PPPoE

from edge_servers.capture import packet as p
from tests.edge_servers.handmade import CLIENT, SERVER, between, ether, parse

SEGMENT = TCP(sport=1234, dport=80, flags="PA", seq=7, ack=9, options=[("MSS", 1460)]) / b"hello"
NETWORKS = {
    "IPv4": IP(src=CLIENT, dst=SERVER),
    "IPv4 with options": IP(src=CLIENT, dst=SERVER, options=[IPOption_NOP()] * 8),
    "IPv6": inet6.IPv6(src="2001:db8::1", dst="fe80::9"),
    "IPv6 with extension headers": inet6.IPv6(src="2001:db8::1", dst="2001:db8::9")
    / inet6.IPv6ExtHdrHopByHop()
    / inet6.IPv6ExtHdrRouting(addresses=["2001:db8::5"])
    / inet6.IPv6ExtHdrDestOpt(),
}
LINKS = {
    "Ethernet": (1, ether()),
    "VLAN": (1, ether() / Dot1Q(vlan=5)),
    "QinQ": (1, ether() / Dot1AD(vlan=5) / Dot1Q(vlan=6)),
    "MPLS": (1, ether() / MPLS(s=0) / MPLS(s=1)),
    "Linux cooked": (113, CookedLinux()),
    "Linux cooked v2": (276, CookedLinuxV2()),
    "loopback": (0, Loopback()),
    "raw": (101, None),
}


def ends(packet):
    return tuple(str(p.ip(packet[f"{end}_hi"], packet[f"{end}_lo"])) for end in ("src", "dst"))


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("network", NETWORKS)
def test_a_segment_reads_the_same_under_any_link_and_network_header(link, network):
    number, header = LINKS[link]
    datagram = NETWORKS[network] / SEGMENT
    (packet,) = parse([bytes(header / datagram if header else datagram) + bytes(6)], number)
    assert ends(packet) == (datagram.src, datagram.dst)
    fields = ["proto", "src_port", "dst_port", "flags", "seq", "ack", "payload", "length"]
    assert packet[fields].item() == (p.TCP, 1234, 80, p.PSH | p.ACK, 7, 9, 5, len(datagram))


def test_pppoe_is_unwrapped():
    header = bytes(ether() / PPPoE() / PPP())[:20] + b"\x00\x21"
    (packet,) = parse([header + bytes(NETWORKS["IPv4"] / SEGMENT)])
    assert packet["dst_port"] == 80


def test_lengths_come_from_the_ip_header_when_the_frame_is_truncated():
    (packet,) = parse([bytes(between() / UDP() / bytes(1000))[:60]])
    assert (packet["length"], packet["payload"]) == (1028, 1000)


def test_an_offloaded_segment_takes_its_length_from_the_frame():
    (packet,) = parse([ether() / IP(len=0) / TCP() / bytes(3000)])
    assert packet["payload"] == 3000


@pytest.mark.parametrize("version", [4, 6])
def test_later_fragments_take_the_ports_of_the_first(version):
    datagram = UDP(sport=5, dport=6) / bytes(3000)
    if version == 4:
        pieces = fragment(NETWORKS["IPv4"] / datagram, 1000)
    else:
        pieces = inet6.fragment6(NETWORKS["IPv6"] / inet6.IPv6ExtHdrFragment(id=7) / datagram, 1280)
    packets = parse(pieces, 101)
    assert set(packets[["proto", "src_port", "dst_port"]].tolist()) == {(17, 5, 6)}
    assert packets["fragment"].tolist() == [p.FIRST_FRAGMENT] + [p.LATER_FRAGMENT] * len(pieces[1:])
    assert packets["payload"].sum() == 3000
    assert parse(pieces[1:], 101)["dst_port"].tolist() == [0] * (len(pieces) - 1)


def test_an_icmp_error_names_the_packet_that_caused_it():
    cause = NETWORKS["IPv4"] / UDP(sport=5, dport=6)
    (packet,) = parse([between("192.0.2.254", CLIENT) / ICMP(type=11) / cause])
    assert str(p.ip(packet["quoted_hi"], packet["quoted_lo"])) == SERVER
    assert packet[["quoted_proto", "src_port", "dst_port"]].item() == (p.UDP, 6, 5)


def test_an_echo_has_its_identifier_in_both_ports():
    frames = [between() / ICMP(id=77), between("::1", "::2") / inet6.ICMPv6EchoRequest(id=77)]
    assert parse(frames)[["src_port", "dst_port"]].tolist() == [(77, 77)] * 2


def test_only_pings_own_echoes_are_numbered():
    frames = [between() / ICMP(seq=5) / filling for filling in (bytes(range(56)), bytes(56))]
    assert parse(frames)["echo_seq"].tolist() == [5, 0]


def test_arp_and_neighbour_discovery_run_from_the_asker_to_the_address_asked_about():
    arp, solicitation = parse(
        [
            ether() / ARP(psrc=CLIENT, pdst=SERVER),
            between("fe80::1", "ff02::1:ff00:9") / inet6.ICMPv6ND_NS(tgt="2001:db8::9"),
        ]
    )
    assert (arp["proto"], *ends(arp)) == (p.ARP, CLIENT, SERVER)
    assert ends(solicitation) == ("fe80::1", "2001:db8::9")


def test_a_refused_login_is_noticed():
    starts = [b"530 no", b"-ERR", b"HTTP/1.1 401 No", b"230 yes", b"HTTP/1.1 200 OK", b""]
    packets = parse([between() / TCP(sport=110) / start for start in starts])
    assert packets["denial"].tolist() == [True] * 3 + [False] * 3


def test_of_other_frames_only_the_sender_is_kept():
    frames = [b"", bytes(60), bytes(between() / TCP())[:20], between() / UDP()]
    assert parse(frames)[["proto", "src_mac"]].tolist() == [
        (kind, 0x020000000001) for kind in (p.NOT_IP, p.UDP)
    ]


def test_no_bytes_make_a_kernel_read_out_of_bounds(tmp_path):
    checked = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.edge_servers.capture.fuzzing"]
    run = subprocess.run(command, env=os.environ | checked, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-3000:]
