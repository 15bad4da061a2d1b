import time

from benchmarks.harness.programs import make_site, wait_for
from edge_servers.setup import EdgeSetup
from edge_servers.supervisor import RESTART_SECONDS, Supervisor


def test_a_trainer_that_keeps_dying_is_reported_with_its_own_error(tmp_path, monkeypatch, caplog):
    (tmp_path / "keras.py").write_text("raise ImportError('libfoo.so is missing')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    supervisor = Supervisor(EdgeSetup(folder=make_site(tmp_path / "site").edge("edge1").folder))
    now = time.monotonic()

    wait_for(lambda: supervisor.tick(now) or "libfoo.so is missing" in caplog.text, 60)
    assert supervisor.fault is None
    wait_for(lambda: supervisor.tick(now + RESTART_SECONDS + 1) or supervisor.fault, 60)
    assert supervisor.fault == "ImportError('libfoo.so is missing')"
