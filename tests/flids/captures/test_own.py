import os
import threading
from ipaddress import ip_network

import numpy as np
import pytest
from scapy.layers.inet import TCP, UDP
from scapy.utils import wrpcap

from edge_servers.capture import packet as p
from edge_servers.capture.files import read_capture
from edge_servers.detection.features import FEATURES, STEPS
from edge_servers.detection.model import load
from flids.captures import own
from flids.captures.alerts import detect
from flids.captures.own import train
from flids.captures.truth import Attack, TruthTable
from flids.reports.terminal import show_model
from flids_core.errors import FlidsError
from tests.edge_servers.handmade import (
    CLIENT,
    SERVER,
    START,
    answers,
    between,
    connections,
    mixed,
    session,
    spaced,
    stream,
)

HEADER = "file,kind,attackers,victims,first_attack_time\n"
QUICK = {"scenes": 600, "steps": 500}


def truth(folder, rows, header=HEADER):
    (folder / "truth.csv").write_text(header + rows)
    return folder / "truth.csv"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    captures = {
        "scraper": [frame for port in range(2000, 2200) for frame in session(port)],
        "metrics": [between() / UDP(sport=40000, dport=8125) / bytes(90) for _ in range(1000)],
        "scan": [between() / TCP(dport=port) for port in range(100)],
    }
    for name, frames in captures.items():
        wrpcap(str(folder / f"{name}.pcap"), spaced(frames))
    return folder


def test_a_model_follows_the_users_truth_and_still_knows_other_attacks(folder, capsys):
    def alerted(model):
        paths = folder.glob("*.pcap")
        return {path.stem for path in paths if detect(read_capture(path), model)}

    table = truth(folder, f"scraper.pcap,scraping,{CLIENT},{SERVER},\nmetrics.pcap,benign,,,\n")
    assert alerted(load()) == {"metrics", "scan"}
    model = train([folder / "scraper.pcap", folder / "metrics.pcap"], table, **QUICK)
    assert alerted(model) == {"scraper", "scan"}

    scraper, metrics = model.metadata["labels"]
    assert scraper["attack"] > 0 == metrics["attack"]
    assert model.metadata["held_out"]["recall"] == 1
    assert model.metadata["starter_held_out"]["recall"] == 0
    show_model(model, folder / "mine.flids")
    shown = " ".join(capsys.readouterr().out.split())
    assert f"scraper.pcap 0 {scraper['attack']} 0" in shown
    assert "This model 100.00%" in shown


def pings(count, rate, at):
    echo = {"proto": p.ICMP, "src_port": 7, "dst_port": 7, "payload": 56}
    asked = stream(count, rate, at=at, message_type=p.ECHO, echo_seq=np.arange(count), **echo)
    return mixed(asked, answers(asked, message_type=p.ECHO_REPLY))


ATTACKS = {
    "scan": stream(300, 300, at=100, dst_port=np.arange(1, 301)),
    "SYN flood": stream(3000, 3000, at=100),
    "ping flood": pings(5000, 5000, at=100),
}
HONEST = {
    "pings later": pings(3000, 50, at=130),
    "pings at once": pings(3000, 50, at=101.5),
    "requests later": connections(600, 100, at=130),
    "pings before": pings(3000, 50, at=0),
}


@pytest.fixture
def labelled(monkeypatch, tmp_path):
    def examples_of(cells, *parts):
        monkeypatch.setattr(own, "read_capture", lambda path: [mixed(*parts)])
        monkeypatch.setattr(own, "shortened", lambda windows, random: windows)
        header = HEADER.strip() + ",last_attack_time,protocol,port\n"
        table = TruthTable(truth(tmp_path, f"a.pcap,attack,{CLIENT},{SERVER},{cells}\n", header))
        capture = tmp_path / "a.pcap"
        return own.labelled_examples(capture, table.attacks_in(capture), np.random.default_rng(0))

    return examples_of


@pytest.mark.parametrize("start", ["", START + 100])
@pytest.mark.parametrize("honest", HONEST)
@pytest.mark.parametrize("attack", ATTACKS)
def test_an_attackers_honest_traffic_is_not_labelled_an_attack(labelled, attack, honest, start):
    alone, left_out = labelled(start, ATTACKS[attack])
    assert left_out == 0
    both, _ = labelled(start, ATTACKS[attack], HONEST[honest])
    # Windows that are mostly honest may be left out, and one may straddle the attack's end.
    assert -STEPS / 2 <= both.is_attack.sum() - alone.is_attack.sum() <= 1


def test_an_attack_that_comes_again_is_labelled_again(labelled):
    once, _ = labelled(START + 100, ATTACKS["SYN flood"])
    twice, _ = labelled(START + 100, ATTACKS["SYN flood"], stream(3000, 3000, at=1000))
    assert twice.is_attack.sum() == 2 * once.is_attack.sum()


@pytest.mark.parametrize(
    "cells", [f",{START + 102},,", ",,TCP,", ",,6,", ",,,1-200 443", ",,,80.0"]
)
def test_what_an_end_a_protocol_or_a_port_rules_out_is_benign(labelled, cells):
    rows, left_out = labelled(cells, ATTACKS["SYN flood"], HONEST["pings later"])
    is_tcp = rows.x[:, -1, FEATURES.index("is_tcp")] > 0
    assert left_out == 0
    assert (~is_tcp).sum() > 50
    assert rows.is_attack.any()
    assert is_tcp[rows.is_attack].all()


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (f"{START},20,,", "ends before it starts"),
        (",1700000100000,,", "plain seconds since 1970"),
        (",soon,,", "ends at 'soon'"),
        (",,http,", "protocol 'http' is not"),
        (",,,70000", "'70000' is not a port"),
        (",,icmp,80", "only TCP and UDP"),
    ],
)
def test_a_wrong_end_protocol_or_port_is_refused(labelled, cells, cause):
    with pytest.raises(FlidsError, match=cause):
        labelled(cells, ATTACKS["scan"])


def test_truth_and_a_capture_may_be_pipes(folder, tmp_path):
    def piped(name, content):
        os.mkfifo(pipe := tmp_path / name)
        threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
        return pipe

    table = TruthTable(piped("truth", f"{HEADER}scan.pcap,port_scan,{CLIENT},,\n".encode()))
    captures = folder / "scan.pcap", piped("scan.pcap", (folder / "scan.pcap").read_bytes())
    from_file, from_pipe = (
        own.labelled_examples(path, table.attacks_in(path), np.random.default_rng(0))[0]
        for path in captures
    )
    assert np.array_equal(from_file.x, from_pipe.x)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("other.pcap,benign,,,\n", "does not say what is in"),
        ("scan.pcap,port_scan,10.9.9.9,,\n", "check its attackers"),
        (f"scan.pcap,port_scan,{CLIENT},,{START + 99}\n", "check its attackers"),
        ("scan.pcap,port_scan,,,\n", "name its attackers or its victims"),
        (f"scan.pcap,benign,{CLIENT},,\n", "benign but names attackers"),
        ("scan.pcap,port_scan,10.0.0.300,,\n", "'10.0.0.300' does not appear to be"),
        (f"scan.pcap,port_scan,{CLIENT},,1.7E+09\n", "plain seconds since 1970"),
        (f"scan.pcap,port_scan,{CLIENT},,2023-11-14 22:13\n", "with its zone"),
    ],
)
def test_a_wrong_table_is_refused_before_any_training(folder, rows, cause):
    with pytest.raises(FlidsError, match=cause):
        train([folder / "scan.pcap"], truth(folder, rows))


def test_dhcp_starvation_needs_no_parties_and_is_what_asks_every_host(folder):
    table = TruthTable(truth(folder, "scan.pcap,DHCP starvation,,,\n"))
    [attack] = table.attacks_in(folder / "scan.pcap")
    assert [str(one) for one in attack.victims] == ["255.255.255.255/32"]


def test_a_table_without_a_needed_column_is_refused(tmp_path):
    with pytest.raises(FlidsError, match="no column 'victims'"):
        TruthTable(truth(tmp_path, "a.pcap,benign,\n", "file,kind,attackers\n"))


def test_a_table_as_a_spreadsheet_saves_it_reads_the_same(tmp_path):
    header = "\ufeffMy captures;;;;\r\nFile;Kind;Attackers;Victims;First attack time\r\n"
    rows = 'in\\a.pcap; Flood ;"10.0.0.1, 10.1.0.0/16";-;17,5\r\n;;;;\r\nb.pcap;BENIGN;;;\r\n'
    table = TruthTable(truth(tmp_path, rows, header))
    attack = Attack("flood", (ip_network("10.0.0.1"), ip_network("10.1.0.0/16")), (), 17.5)
    assert table.captures == {tmp_path / "in/a.pcap": [attack], tmp_path / "b.pcap": []}
    assert table.attacks_in(tmp_path / "moved" / "a.pcap") == [attack]


def test_an_attack_is_its_attackers_packets_to_its_victims_from_its_start():
    attack = Attack("flood", (ip_network("10.0.0.0/31"),), (ip_network(SERVER),), START + 3.5)
    packets = stream(12, 1, "10.0.0.0", sources=3, victims=2)
    assert attack.includes(packets).nonzero()[0].tolist() == [4, 6, 10]
