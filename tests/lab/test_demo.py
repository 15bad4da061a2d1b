import json
import resource

import pytest

from benchmarks.harness.programs import flids
from flids_core.site.bundles import Site


@pytest.fixture
def few_files():
    """The limit that sudo and a login give."""
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


@pytest.mark.usefixtures("few_files")
@pytest.mark.timeout(700)
def test_the_demo_blocks_attacks_that_edges_miss_alone(tmp_path):
    result = flids(Site(tmp_path / "unused"), "demo", "--json", seconds=660)
    assert result.stdout, result.stderr
    demo = json.loads(result.stdout)
    assert demo["rounds"] > 20
    judges = {attack["kind"]: attack["judged_by"] for attack in demo["attacks"]}
    assert (len(judges), judges.pop("arp-spoofing"), set(judges.values())) == (8, "table", {"net"})
    assert all(attack["blocked"] for attack in demo["attacks"]), result.stdout
    for attack in demo["attacks"]:
        may_be_limited = attack["kind"] in ("slow-http", "http-flood")
        assert attack["action"] == "drop" or may_be_limited, result.stdout
    assert demo["false_blocks"] == 0, result.stderr
    assert result.returncode == 0
    gained = [attack for attack in demo["attacks"] if not attack["caught_by_local_model"]]
    assert len([attack for attack in gained if not attack["seen_in_local_training"]]) >= 3
    assert not list(tmp_path.iterdir())
