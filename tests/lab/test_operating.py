"""An operator at a running lab: in Chromium, and at the command line."""

import json
import re
import time

import pytest
from playwright.sync_api import expect

from benchmarks.harness.browser import chromium
from benchmarks.harness.programs import flids, make_site, wait_for
from edge_servers.setup import EdgeSetup
from flids_core.messages.reports import EdgeReport, Health
from flids_core.messages.rounds import RoundSettings
from tests.ryu_apps.stand_ins import alert

MARKUP = "<img src=x onerror=\"document.title='run'\"><script>alert(1)</script>" + "x" * 150
expect.set_options(timeout=15_000)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return make_site(
        tmp_path_factory.mktemp("site"), rounds=RoundSettings(interval=1, limit=2, grace=300)
    )


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def page(browser, controller, lab):
    page, faults = browser.new_page(viewport={"width": 1360, "height": 900}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: line.type == "error" and faults.append(line.text))
    page.on("request", lambda r: r.url.startswith(controller.api.url) or faults.append(r.url))
    page.goto(controller.expect(r"Dashboard: (\S+)")[1])
    yield page
    assert faults == []


def run(site, line):
    done = flids(site, *line.split())
    assert done.returncode == 0, done.stderr
    return done.stdout


def row(page, part, text):
    return page.locator(f"#{part} tr").filter(has_text=text).first


def test_the_printed_link_signs_one_browser_in_and_is_not_the_token(
    browser, controller, page, site
):
    expect(page.locator("#topology .health.good")).to_have_count(6)
    assert "#" not in page.url
    assert site.controller.token() not in controller.output
    other = browser.new_page()
    other.goto(controller.expect(r"Dashboard: (\S+)")[1])
    expect(other.get_by_text("used already")).to_be_visible()
    other.goto(run(site, "dashboard").strip())
    expect(other.get_by_role("heading", name="Topology")).to_be_visible()
    session = {"Authorization": "Bearer " + other.evaluate("localStorage['flids-session']")}
    assert other.request.get(f"{controller.api.url}/api/status", headers=session).status == 200
    other.get_by_role("button", name="Sign out").click()
    expect(other.locator("#sign-in")).to_be_visible()
    assert other.request.get(f"{controller.api.url}/api/status", headers=session).status == 401
    other.close()


@pytest.mark.parametrize(
    ("fault", "repair"),
    [
        ("ip link set s1-copy down", "ip link set s1-copy up"),
        (
            "ovs-ofctl -O OpenFlow13 mod-port s1 4000 no-forward",
            "ovs-ofctl -O OpenFlow13 mod-port s1 4000 forward",
        ),
    ],
)
def test_a_copy_port_that_sends_nothing_is_shown_until_it_does(page, lab, fault, repair):
    lab.run(f"sh {fault}")
    expect(page.locator("#problems")).to_contain_text("copy port 4000", timeout=10_000)
    lab.run(f"sh {repair}")
    expect(page.locator("#problems")).not_to_contain_text("detects nothing", timeout=10_000)


def test_the_topology_is_the_labs_tree(page):
    branch = page.locator("[data-key=edge1] > ul > [data-key=edge3] > ul > [data-key=edge6]")
    expect(branch.locator(".port")).to_have_count(4)


def test_a_flood_that_has_ended_is_no_longer_in_progress(page, lab, site):
    lab.run("h5 flids traffic syn-flood h6 --rate 800 --seconds 3")
    expect(page.locator("#attacks")).to_contain_text("10.0.0.5 → 10.0.0.6")
    expect(page.locator("#attacks")).to_have_text("All quiet.")
    run(site, "unblock 10.0.0.5")
    expect(page.locator("#blocks")).to_contain_text("No live blocks.")


def test_an_attack_is_shown_and_a_lift_by_keyboard_holds_while_it_goes_on(page, lab, site):
    lab.run("h1 flids traffic syn-flood h9 --rate 800 --seconds 60 > /dev/null & flood=$!")
    expect(page.locator("#attacks")).to_contain_text("10.0.0.1 → 10.0.0.9")
    expect(row(page, "alerts", "SYN flood")).to_contain_text("SYNs")
    dropped = row(page, "blocks", "s1-eth1").locator(".number")
    page.get_by_role("button", name="Lift").focus()
    expect(dropped).to_have_text(re.compile(r"\d,\d{3}"))
    page.keyboard.press("Enter")  # The page has been redrawn since the button took the focus.
    expect(page.get_by_role("heading", name="Blocks")).to_be_focused()
    expect(page.locator("#attacks")).to_contain_text("Lifted")
    time.sleep(2.5)
    assert (lab.rules("s1"), lab.rules("s3"), run(site, "blocks --json")) == ([], [], "[]\n")
    lab.run("h1 kill $flood")
    records = map(json.loads, site.controller.alert_log_file.read_text().splitlines())
    actions = [one["alert"]["action"] for one in records if one["src_ip"] == "10.0.0.1"]
    assert actions == ["blocked", "allowed"]


def test_observing_shows_what_would_be_blocked_and_a_verdict_lifts_it(page, lab, site):
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Observe at edge2").click()
    expect(page.locator("header")).to_contain_text("Enforcing at 5 of 6")
    lab.run("h3 flids traffic udp-flood h4 --rate 1000 --seconds 60 > /dev/null & flood=$!")
    found = row(page, "alerts", "10.0.0.3 → 10.0.0.4")
    expect(found).to_contain_text("Observed")
    assert lab.rules("s2") == []
    assert run(site, "observe off --edge edge2") == "Every edge enforces.\n"
    wait_for(lambda: lab.rules("s2"))
    found.get_by_role("button", name="Benign").click()
    expect(found).to_contain_text("Pardoned")
    expect(found.get_by_role("button", name="Benign", pressed=True)).to_be_focused()
    assert lab.rules("s2") == []
    lab.run("h3 kill $flood")


def test_a_block_by_command_holds_and_an_allowed_address_passes_it(lab, site):
    made = json.loads(run(site, "block --dest 10.0.0.18 --protocol tcp --port 80 --json"))
    assert [block["state"] for block in made] == ["active"] * 6
    assert not lab.can_fetch("h13", "h18")
    run(site, "allow 10.0.0.13")
    wait_for(lambda: lab.can_fetch("h13", "h18"), 5)
    assert not lab.can_fetch("h14", "h18")
    assert run(site, "unblock 10.0.0.18").count("Lifted") == 6
    wait_for(lambda: lab.can_fetch("h14", "h18"), 5)


def test_markup_from_an_edge_stays_text_and_can_be_searched_for(page, site):
    sent = alert(now=time.time() - 60, evidence=MARKUP, src_ip="10.2.0.7")
    report = EdgeReport(sent=time.time(), health=Health(), alerts=[sent])
    with EdgeSetup(folder=site.edge("edge1").folder).client() as edge:
        edge.post("/reports", content=report.model_dump_json()).raise_for_status()
    page.get_by_role("searchbox").fill("10.2.0.7")
    page.keyboard.press("Enter")
    expect(page.locator("#alerts .evidence")).to_have_text([MARKUP])
    assert MARKUP in run(site, "alerts 10.2.0.7")
    page.get_by_role("searchbox").fill("")


def test_a_notice_is_shown_as_one_and_can_be_blocked_by_hand(page, site):
    sent = alert(2, time.time(), action="notice", src_ip="10.2.0.8")
    report = EdgeReport(sent=time.time(), health=Health(), alerts=[sent])
    with EdgeSetup(folder=site.edge("edge1").folder).client() as edge:
        edge.post("/reports", content=report.model_dump_json()).raise_for_status()
    expect(page.locator("#attacks li").filter(has_text="10.2.0.8")).to_contain_text("Notice")
    expect(row(page, "alerts", "10.2.0.8")).to_contain_text("Notice")
    assert "active  drop" in run(site, f"block --alert {sent.id} --seconds 1")


def test_rounds_are_shown_and_nothing_overflows_wide_or_narrow(page, site, tmp_path):
    expect(page.locator("#rounds .gauge").nth(2)).to_be_visible(timeout=300_000)
    expect(page.locator("#learning")).to_contain_text("Attacks detected", timeout=60_000)
    assert re.search(r"edge\d=0\.\d\d", run(site, "rounds"))
    for width, scheme in ((1360, "light"), (820, "light"), (360, "dark")):
        page.set_viewport_size({"width": width, "height": 900})
        page.emulate_media(color_scheme=scheme)
        page.screenshot(path=tmp_path / f"{width}.png", full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_every_action_was_recorded(page, site):
    assert "first model" in run(site, "rollback 0")
    kinds = {action["kind"] for action in json.loads(run(site, "actions --json"))}
    assert kinds >= {"unblock", "observe", "enforce", "verdict", "block", "allow", "rollback"}
    expect(page.locator("#actions")).to_contain_text("to the model of round 0")


def test_a_lift_while_the_switch_is_away_is_shown_as_unconfirmed(page, lab, site):
    run(site, "block 10.0.0.77 --edge edge1")
    lab.run("""sh ovs-vsctl set Controller s1 'target="unix:nowhere"'""")
    expect(page.locator("#problems")).to_contain_text("not connected")
    row(page, "blocks", "10.0.0.77").get_by_role("button", name="Lift").click()
    expect(page.get_by_text("has not confirmed the lift of 1 block")).to_be_visible()
    expect(page.locator("#problems")).to_contain_text("has not confirmed 1 lift")
    lab.run("""sh ovs-vsctl set Controller s1 'target="unix:openflow"'""")
    wait_for(lambda: not any("10.0.0.77" in rule for rule in lab.rules("s1")))
