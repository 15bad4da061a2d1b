import pytest

from flids.captures.alerts import FoundAttack
from tests.edge_servers.handmade import START
from tests.edge_servers.link.frames import UPLINK, LiveLink, claim, datagram, in_file, mac, sent

OWNER, SPOOFER, VICTIM = 1, 6, 2
ADDRESSES = {4: ("10.0.0.1", "10.0.0.6", "10.0.0.2"), 6: ("fd00::1", "fd00::6", "fd00::2")}
TAKEN, OWN, TOLD = ADDRESSES[4]
FORMS = {
    "reply": lambda taken, told: claim(SPOOFER, taken, told),
    "request": lambda taken, told: claim(SPOOFER, taken, told, op=1),
    "gratuitous": lambda taken, _: claim(SPOOFER, taken),
    "from the owner's MAC": lambda taken, told: claim(SPOOFER, taken, told, sent_by=OWNER),
    "from a made-up MAC": lambda taken, told: claim(SPOOFER, taken, told, sent_by=77),
}


def settled(version=4, owner_port=1):
    taken, own, told = ADDRESSES[version]
    link = LiveLink((owner_port, OWNER, taken, 0), (6, SPOOFER, own, 0))
    first = sent(claim(OWNER, taken, told, op=1), port=owner_port)
    assert not link.play(first, sent(claim(SPOOFER, own, told, op=1), port=6), until=3)
    return link


@pytest.mark.parametrize("version", ADDRESSES)
@pytest.mark.parametrize("form", FORMS)
def test_one_forged_claim_is_dropped_at_its_port(form, version):
    taken, own, told = ADDRESSES[version]
    [alert] = settled(version).play(sent(FORMS[form](taken, told), 3, port=6), until=6)
    match = alert.match
    assert (alert.kind, alert.action, alert.owner_mac) == ("arp_spoofing", "drop", mac(OWNER))
    assert (match.in_port, str(match.src_ip), str(match.dest_ip)) == (6, own, taken)
    assert match.src_mac is None
    assert alert.time < START + 3.6


def test_an_owner_on_another_switch_is_found_by_its_answers():
    link = LiveLink((UPLINK, OWNER, TAKEN, 0))
    [alert] = link.play(sent(claim(SPOOFER, TAKEN, TOLD), port=6), until=3)
    assert (alert.action, alert.owner_mac) == ("drop", mac(OWNER))
    assert alert.time < START + 1.7


@pytest.mark.parametrize(("elsewhere", "action"), [((mac(OWNER),), "drop"), ((), "notice")])
def test_if_both_answer_only_an_established_owner_gets_the_other_dropped(elsewhere, action):
    link = LiveLink((UPLINK, OWNER, TAKEN, 0), (6, SPOOFER, TAKEN, 0))
    link.elsewhere = elsewhere
    alerts = link.play(sent(claim(SPOOFER, TAKEN), port=6, count=4), until=5)
    assert {alert.action for alert in alerts} == {action}


def test_an_owner_that_defends_its_address_is_not_blamed():
    link = settled()
    link.hosts.append((6, SPOOFER, TAKEN, 0))
    link.elsewhere = (mac(SPOOFER),)
    claims = [sent(claim(one, TAKEN), 3 + one / 10, one, count=20) for one in (SPOOFER, OWNER)]
    assert {(a.match.in_port, a.action) for a in link.play(*claims, until=24)} == {(6, "drop")}


@pytest.mark.parametrize("heir", [SPOOFER, OWNER], ids=["failover or new lease", "moved VM"])
def test_an_address_may_move_once_its_owner_has_gone(heir):
    link = settled()
    link.hosts = [(6, heir, TAKEN, 0)]
    assert not link.play(sent(claim(heir, TAKEN), 3, 6, count=5, gap=0.2), until=6)
    link.hosts = [(1, OWNER, TAKEN, 0)]
    assert not link.play(sent(claim(OWNER, TAKEN), 6, 1, count=5, gap=0.2), until=9)


def test_a_failover_may_overlap_for_a_moment():
    link = settled()
    link.hosts.append((6, SPOOFER, TAKEN, 0))
    link.play(sent(claim(SPOOFER, TAKEN), 3, 6), until=3.6)
    del link.hosts[0]
    link.play(until=6)
    assert not link.alerts


def test_a_slow_failover_has_its_drop_withdrawn():
    link = settled()
    link.hosts.append((6, SPOOFER, TAKEN, 0))
    [drop] = link.play(sent(claim(SPOOFER, TAKEN), 3, 6), until=6)
    del link.hosts[0]
    [notice] = link.play(until=11)
    assert (drop.action, notice.action, notice.id) == ("drop", "notice", drop.id)


def test_an_old_verdict_does_not_stand_against_a_later_failover():
    link = settled()
    assert link.play(sent(claim(SPOOFER, TAKEN), 3, 6), until=70)
    link.hosts = [(6, SPOOFER, TAKEN, 0)]
    assert not link.play(sent(claim(SPOOFER, TAKEN), 70, 6, count=3), until=74)


def test_a_bond_may_answer_by_another_link_under_another_mac():
    link = settled()
    link.bonds = {1: (6,)}
    assert not link.play(sent(claim(SPOOFER, TAKEN, TOLD), 3, 6, count=4), until=8)


def test_proxy_arp_is_left_alone():
    asks = sent(claim(VICTIM, TOLD, TAKEN, op=1), port=2, count=8)
    assert not LiveLink().play(asks, sent(claim(SPOOFER, TAKEN, TOLD), 0.1, 6, count=8), until=9)


def test_each_vlan_has_its_own_owner():
    link = settled()
    link.hosts.append((6, SPOOFER, TAKEN, 20))
    assert not link.play(sent(claim(SPOOFER, TAKEN, vlan=20), 3, 6, count=3), until=7)


def test_an_address_with_no_owner_gets_only_a_notice():
    alerts = LiveLink().play(sent(claim(SPOOFER, TAKEN, TOLD), port=6, count=8), until=9)
    assert {(alert.action, alert.owner_mac) for alert in alerts} == {("notice", None)}


def test_a_probe_that_was_never_sent_is_not_taken_for_silence():
    link = settled()
    link.has_controller = False
    assert not link.play(sent(claim(SPOOFER, TAKEN), 3, 6), until=7)
    link.has_controller = True
    assert link.play(sent(claim(SPOOFER, TAKEN), 7, 6), until=8)[0].action == "drop"


def test_a_flood_of_requests_does_not_hide_a_forged_claim():
    noise = sent(claim(SPOOFER, OWN, TOLD, op=1), 3, 6, count=10_000, gap=1e-4)
    assert settled().play(noise, sent(claim(SPOOFER, TAKEN, TOLD), 3.9, 6), until=5)


def test_beyond_an_uplink_a_spoofer_that_goes_on_gets_a_notice():
    link = settled()
    assert not link.play(sent(claim(9, TAKEN, TOLD), 3, UPLINK), until=6)
    assert [a.action for a in link.play(sent(claim(9, TAKEN, TOLD), 6, UPLINK), until=7)] == [
        "notice"
    ]


class TestInAFile:
    @pytest.mark.parametrize("version", ADDRESSES)
    @pytest.mark.parametrize("form", FORMS)
    def test_a_spoofer_is_named_by_its_own_address(self, form, version):
        taken, own, told = ADDRESSES[version]
        [alert] = in_file(
            sent(claim(OWNER, taken, told, op=1)),
            sent(datagram(OWNER, taken), count=12),
            sent(claim(SPOOFER, own, told, op=1), 1),
            sent(FORMS[form](taken, told), 4.5, count=4, gap=2),
        )
        record = FoundAttack(alert, ()).eve()
        assert (record["src_ip"], record["dest_ip"]) == (own, taken)
        assert alert.action == ("notice" if form == "from the owner's MAC" else "drop")

    def test_an_address_may_fail_over_and_back(self):
        turns = [(OWNER, 0), (SPOOFER, 4), (OWNER, 8), (SPOOFER, 12)]
        assert not in_file(
            sent(claim(SPOOFER, OWN, TOLD, op=1)),
            *(sent(claim(one, TAKEN), at, count=3) for one, at in turns),
            *(sent(datagram(one, TAKEN), at, count=8, gap=0.5) for one, at in turns),
        )

    @pytest.mark.parametrize("version", ADDRESSES)
    @pytest.mark.parametrize(
        ("owner_seconds", "heir_serves", "actions"),
        [(20, False, ["notice"]), (20, True, []), (5, False, [])],
        ids=["spoof", "failover", "failover of an idle address"],
    )
    def test_announcing_a_busy_address_and_never_using_it(
        self, version, owner_seconds, heir_serves, actions
    ):
        taken, _, told = ADDRESSES[version]
        served = [sent(datagram(SPOOFER, taken), 20.2, count=6)] if heir_serves else []
        alerts = in_file(
            sent(claim(OWNER, taken, told, op=1)),
            sent(datagram(OWNER, taken), count=owner_seconds * 10, gap=0.1),
            sent(claim(SPOOFER, taken), 20, count=6),
            *served,
        )
        assert [alert.action for alert in alerts] == actions

    @pytest.mark.parametrize(
        ("version", "later", "actions"),
        [(6, 0.001, ["notice"]), (6, 2, []), (4, 0.001, [])],
        ids=["spoof", "failover", "a machine with two cards"],
    )
    def test_a_second_answer_to_one_solicitation_gets_a_notice(self, version, later, actions):
        taken, _, told = ADDRESSES[version]
        alerts = in_file(
            sent(claim(VICTIM, told, taken, op=1)),
            sent(claim(OWNER, taken, told), 0.001),
            sent(claim(SPOOFER, taken, told), 0.001 + later),
        )
        assert [alert.action for alert in alerts] == actions

    def test_keepalived_may_announce_a_quiet_address_twice(self):
        assert not in_file(
            sent(claim(OWNER, TAKEN, TOLD, op=1)),
            sent(datagram(OWNER, TAKEN), 0.1),
            *(sent(claim(SPOOFER, TAKEN), at, count=5, gap=1e-4) for at in (10, 15)),
        )

    def test_a_bond_may_steer_its_peers_to_another_link(self):
        assert not in_file(
            sent(claim(OWNER, TAKEN, TOLD, op=1)),
            *(sent(datagram(one, TAKEN), one / 10, count=20) for one in (OWNER, SPOOFER)),
            sent(claim(SPOOFER, TAKEN, TOLD), 2, count=8, gap=2),
        )

    def test_the_servers_behind_a_load_balancer_do_not_own_its_address(self):
        assert not in_file(
            sent(datagram(OWNER, TAKEN), count=12),
            sent(claim(SPOOFER, OWN, TOLD, op=1)),
            sent(claim(SPOOFER, TAKEN), 2, count=8),
        )
