import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from flids_core.messages.alerts import Alert, Match
from flids_core.messages.verdicts import VerdictPoll
from flids_core.site.bundles import Site
from flids_core.site.lab_settings import lab_settings
from flids_core.site.provisioning import provision
from ryu_apps.api.operator import operator_api
from ryu_apps.blocking import verdicts
from ryu_apps.controller import Controller

TALKER = {"attack": True, "match": {"src_ip": "10.0.0.1"}, "start": 0, "end": 9}


class Running:
    def __init__(self, site):
        self.controller = Controller(site.controller)
        for edge in self.controller.settings.edges:
            self.controller.enforcer.switches.connect(edge, lambda message: None, 0)
        self.book = self.controller.enforcer.verdicts
        self.api = operator_api(self.controller).test_client()
        self.api.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {site.controller.token()}"

    def alert(self, number, kind="udp_flood", edge="edge1", **changes):
        """Returns what became of it."""
        fields = {"src_ip": "10.0.0.1", "dest_ip": "10.0.0.9", "ip_proto": 17, "dest_port": 8125}
        match, now = Match(**{"in_port": 1} | fields | changes), time.time()
        alert = Alert(
            id=f"{number:016x}",
            time=now,
            last_seen=now,
            kind=kind,
            match=match,
            action="drop",
            score=1,
            evidence="",
        )
        self.controller.enforcer.on_alert(edge, alert, 0, now)
        self.controller.enforcer.save()
        return self.controller.store.alert(alert.id).outcome

    def judge(self, number, attack):
        return self.api.post("/api/verdicts", json={"alert_id": f"{number:016x}", "attack": attack})

    def poll(self, edge, revision=None, windows=None):
        return self.book.answer(edge, VerdictPoll(revision=revision, windows=windows or {}))


@pytest.fixture
def site(tmp_path):
    provision(Site(tmp_path), lab_settings([1, 2]))
    return Site(tmp_path)


@pytest.fixture
def running(site):
    return Running(site)


def test_a_benign_verdict_lifts_its_block_alone_and_holds_over_a_restart(site, running):
    assert [running.alert(1), running.alert(2, src_ip="10.0.0.2")] == ["blocked"] * 2
    assert running.judge(1, False).json["lifted"] == [1]
    assert [block.id for block in running.controller.enforcer.live] == [2]
    again = Running(site)
    assert [again.alert(3), again.alert(4, edge="edge2", in_port=1001)] == ["pardoned"] * 2


@pytest.mark.parametrize(
    "other",
    [{"kind": "port_scan"}, {"dest_port": 53}, {"dest_port": None}, {"dest_ip": "10.0.0.8"}],
)
def test_a_pardon_covers_no_other_attack_from_that_host(running, other):
    running.alert(1)
    running.judge(1, False)
    assert running.alert(2, **other) == "blocked"


def test_a_pardon_ends_when_it_is_withdrawn_or_reversed(running):
    for undo in (lambda: running.api.delete("/api/verdicts/1"), lambda: running.judge(1, True)):
        running.alert(1)
        running.judge(1, False)
        assert running.alert(1) == "pardoned"
        undo()
        assert running.alert(1) == "blocked"
    assert [verdict["attack"] for verdict in running.api.get("/api/verdicts").json] == [True]


def test_a_benign_verdict_on_a_talker_pardons_only_its_span(running):
    running.alert(1)
    given = running.api.post("/api/verdicts", json=TALKER | {"attack": False, "end": time.time()})
    assert (given.json["lifted"], running.alert(2)) == ([1], "blocked")


def test_an_edge_gets_its_own_verdicts_once_and_says_what_they_fitted(running):
    running.alert(1)
    running.judge(1, True)
    running.api.post("/api/verdicts", json=TALKER)
    assert [len(running.poll(edge).verdicts) for edge in ("edge1", "edge2")] == [2, 1]
    assert running.poll("edge1", 2, {1: 5, 2: 0}) is None
    listed = [verdict["windows"] for verdict in running.api.get("/api/verdicts").json]
    assert listed == [{"edge1": 0, "edge2": None}, {"edge1": 5}]


def test_a_held_poll_is_answered_by_the_next_verdict(running):
    with ThreadPoolExecutor(1) as edge:
        held = edge.submit(running.book.answer, "edge1", VerdictPoll(revision=0, windows={}), 60)
        with pytest.raises(TimeoutError):
            held.result(0.05)
        running.api.post("/api/verdicts", json=TALKER)
        assert len(held.result(30).verdicts) == 1


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ({"alert_id": "0" * 16, "attack": True}, "no alert"),
        (TALKER | {"edge": "edge9"}, "no such edge"),
        (TALKER | {"end": 0}, "end after it starts"),
        ([], "object"),
    ],
)
def test_a_bad_verdict_is_refused_with_its_cause(running, body, reason):
    answer = running.api.post("/api/verdicts", json=body)
    assert (answer.status_code, running.book.listed()) == (400, [])
    assert reason in answer.json["error"]


def test_the_number_of_verdicts_is_bounded(running, monkeypatch):
    monkeypatch.setattr(verdicts, "MOST_VERDICTS", 2)
    codes = [running.api.post("/api/verdicts", json=TALKER).status_code for _ in range(3)]
    assert codes == [201, 201, 400]


def test_verdicts_need_the_token(running):
    answer = running.api.post("/api/verdicts", json=TALKER, headers={"Authorization": "Bearer x"})
    assert answer.status_code == 401
