from ipaddress import ip_address

import numpy as np
import pytest
from scapy.layers.dhcp import BOOTP
from scapy.layers.l2 import Ether

from edge_servers.capture.parser import ETHERNET, FRAME, Parser
from edge_servers.detection.model import load
from flids.captures.alerts import detect
from tests.edge_servers.handmade import START
from tests.edge_servers.link import frames
from tests.edge_servers.link.frames import UPLINK, LiveLink, claim, datagram, dhcp, in_file, sent

FIRST, SERVER, POOL = 1000, "10.0.0.1", ip_address("10.0.1.0")
FLOODS = {
    "one address": (datagram(FIRST, "10.0.0.6"), ["src_mac"]),
    "plausible addresses": (datagram(FIRST, "10.0.1.0"), ["src_mac", "src_lo"]),
    "ARP": (claim(FIRST, "10.0.1.0", SERVER, op=1), ["src_mac", "named_mac", "src_lo"]),
    "not IP": (Ether(src=frames.mac(FIRST), dst=frames.mac(1), type=0x9000), ["src_mac"]),
}


def clients(count, at=0.0, gap=0.02, port=6):
    return sent(dhcp(FIRST, FIRST), at, port, count, gap, ["src_mac", "named_mac"])


def offers(count, at=0.001, gap=0.02, port=1):
    offer = dhcp(1, FIRST, SERVER)
    offer[BOOTP].yiaddr = str(POOL)
    return sent(offer, at, port, count, gap, ["named_mac", "leased"])


def announcements(count, at, gap=0.02, port=6):
    fields = ["src_mac", "named_mac", "src_lo", "dst_lo"]
    return sent(claim(FIRST, "10.0.1.0", op=1), at, port, count, gap, fields)


@pytest.mark.parametrize("rate", [100, 4000])
@pytest.mark.parametrize("flood", FLOODS)
def test_a_mac_flood_is_dropped_early_but_for_the_ports_earlier_hosts(flood, rate):
    frame, fields = FLOODS[flood]
    honest = sent(datagram(6, "10.0.0.6"), port=6, count=2)
    forged = sent(frame, 2, 6, 500, 1 / rate, fields)
    alert, *_ = LiveLink().play(honest, forged, until=8)
    assert (alert.kind, alert.action, alert.match.in_port) == ("mac_flood", "drop", 6)
    assert alert.known_macs == (frames.mac(6),)
    assert (alert.time - START - 2) * rate <= 321


def test_the_addresses_beyond_an_uplink_are_not_counted():
    frame, fields = FLOODS["one address"]
    assert not LiveLink().play(sent(frame, 0, UPLINK, 1000, 1e-4, fields), until=1)


def test_a_thousand_hosts_may_boot_behind_one_port():
    gap = 0.002
    parts = clients(1000, gap=gap), offers(1000, gap=gap), announcements(1000, 0.1, gap)
    assert not LiveLink().play(*parts, until=4)


def test_three_hundred_cards_may_start_in_one_moment():
    checks = sent(claim(FIRST, "::", "fe80::1000", op=1), 0, 6, 300, 2e-4, ["src_mac", "dst_lo"])
    assert not LiveLink().play(checks, until=1)


def test_hosts_that_check_their_addresses_together_are_no_sweep_but_one_host_is():
    check = claim(FIRST, "::", "fe80::1000", op=1)
    together = sent(check, 0, 6, 200, 0.002, ["src_mac", "dst_lo"])
    assert not detect([together], load())
    assert detect([sent(check, 0, 6, 200, 0.002, ["dst_lo"])], load())


def test_a_switchs_copies_of_one_packet_from_many_senders_are_all_kept():
    rest = bytes(datagram(1, "10.0.0.6"))[12:]
    data = np.frombuffer(
        bytearray(b"".join(n.to_bytes(12) + rest for n in range(1, 101))), np.uint8
    )
    size = len(data) // 100
    copies = [(START, n * size, (n + 1) * size, size, ETHERNET, 6, True, 0) for n in range(100)]
    assert len(Parser()(data, np.array(copies, FRAME))) == 100


def test_clients_may_wait_for_a_server_that_is_down():
    waves = (clients(200, at) for at in (0, 3, 9, 15))
    assert not LiveLink().play(*waves, offers(200, 15.001), announcements(200, 15.5), until=22)


def leases(count, at=0.0, gap=0.02):
    """Whole exchanges, which give out the addresses from ``POOL`` on."""
    steps = clients, offers, clients, offers
    return [step(count, at + 0.001 * number, gap) for number, step in enumerate(steps)]


def guests(count):
    return [(6, FIRST + number, str(POOL + number), 0) for number in range(count)]


@pytest.mark.parametrize(("count", "gap"), [(70, 0.02), (300, 0.002)])
def test_hosts_that_leave_their_leases_unused_are_left_alone(count, gap):
    """A few of them are switched off again."""
    link = LiveLink(*(one for number, one in enumerate(guests(count)) if number % 10))
    assert not link.play(*leases(count, gap=gap), until=8)


def test_clients_that_do_not_hold_their_leases_are_stopped_at_their_port():
    honest = sent(datagram(6, "10.0.0.6"), port=6)
    cards = sent(datagram(FIRST, "fe80::1000"), 0, 6, 200, 0.003, ["src_mac", "src_lo"])
    alert, *_ = LiveLink().play(honest, cards, *leases(200, 1), until=5)
    assert (alert.kind, alert.action, alert.match.in_port) == ("dhcp_starvation", "drop", 6)
    assert alert.known_macs == (frames.mac(6),)
    assert alert.time < START + 1 + 90 * 0.02


@pytest.mark.parametrize(("count", "gap", "seconds"), [(300, 0.005, 1.4), (100, 0.02, 4.7)])
def test_clients_that_take_up_no_offer_are_stopped(count, gap, seconds):
    alert, *_ = LiveLink().play(clients(count, gap=gap), offers(count, gap=gap), until=5)
    assert (alert.kind, alert.action) == ("dhcp_starvation", "drop")
    assert alert.time < START + seconds


@pytest.mark.parametrize("wait", [0.3, 3])
def test_boot_firmware_may_wait_before_it_takes_up_an_offer(wait):
    gap = 0.002
    first = clients(200, gap=gap), offers(200, gap=gap)
    later = clients(200, wait, gap), offers(200, wait + 0.001, gap)
    assert not LiveLink().play(*first, *later, announcements(200, wait + 0.05, gap), until=8)


def test_probes_that_were_never_sent_show_nothing():
    link = LiveLink()
    link.has_controller = False
    assert not link.play(*leases(100), until=5)


def test_the_drop_is_withdrawn_if_the_hosts_were_only_slow_to_take_their_addresses():
    link = LiveLink()
    first, *_ = link.play(*leases(70), until=2.5)
    link.hosts = guests(70)
    *_, last = link.play(until=5)
    assert (first.action, last.action, last.id) == ("drop", "notice", first.id)


def test_clients_under_one_ethernet_source_are_counted_and_that_source_is_not_spared():
    requests = sent(dhcp(6, FIRST), 1, 6, 40, 0.02, ["named_mac"])
    alert, *_ = LiveLink().play(sent(datagram(6, "10.0.0.6"), port=6), requests, until=3)
    assert (alert.kind, alert.action, alert.known_macs) == ("dhcp_starvation", "drop", ())


def bridged(at):
    """The clients of a wireless bridge, which use their addresses from ``at`` on."""
    uses = sent(claim(6, "10.0.1.0", op=1), at, 6, 70, 0.02, ["src_lo", "dst_lo"])
    return sent(dhcp(6, FIRST), 0, 6, 70, 0.02, ["named_mac"]), offers(70), uses


def test_the_clients_of_a_wireless_bridge_are_left_alone():
    assert not LiveLink().play(*bridged(0.1), until=5)


def test_the_drop_is_withdrawn_if_the_clients_use_their_leases_after_all():
    alerts = LiveLink().play(*bridged(3), until=5)
    first, last = alerts[0], alerts[-1]
    assert (first.action, last.action, last.id) == ("drop", "notice", first.id)


def test_a_file_gets_a_notice_only_once_the_server_stops_offering():
    later = sent(datagram(2, "10.0.0.2"), 12)
    assert not in_file(clients(200, port=0), offers(200, port=0), later)
    [alert] = in_file(clients(200, port=0), offers(100, port=0), later)
    assert (alert.kind, alert.action) == ("dhcp_starvation", "notice")
