import re
import socket
import subprocess

from playwright.sync_api import expect

from benchmarks.harness.programs import wait_for
from flids_core.messages.reports import EdgeReport, Health
from flids_core.messages.rounds import RoundRecord

NGINX = """daemon off; master_process off; pid {folder}/pid; error_log stderr; events {{}}
http {{ access_log off; client_body_temp_path {folder}; proxy_temp_path {folder};
  server {{ listen 127.0.0.1:{port} ssl; ssl_certificate {pem}; ssl_certificate_key {pem};
    location /flids/ {{ proxy_pass http://127.0.0.1:{behind}/; }} }} }}
"""


def floods(bench, count, first=1):
    for number in range(first, first + count):
        bench.report(number, src_ip=f"10.0.1.{number}")
    bench.wait()


def rules(desk):
    with desk.turn() as bench:
        return bench.rules


def test_an_address_is_blocked_and_labelled_behind_a_tls_proxy(desk, bench, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    values = {"folder": tmp_path, "port": port, "behind": desk.server.port}
    pem = bench.site.controller.folder / "identity.pem"
    (tmp_path / "proxy.conf").write_text(NGINX.format(**values, pem=pem))
    with subprocess.Popen(["nginx", "-e", "stderr", "-c", tmp_path / "proxy.conf"]) as proxy:
        try:
            wait_for((tmp_path / "pid").exists)
            desk.open(f"https://127.0.0.1:{port}/flids/")
            fields = {"source": "10.0.0.7", "protocol": "6", "port": "22"}
            desk.fill("Block traffic", "Block", **fields, edge="edge2", minutes="5")
            expect(desk.rows("blocks")).to_have_text(re.compile("10.0.0.7.*port 22.*edge2.*5 min"))
            expect(desk.rows("actions", "Block")).to_contain_text("10.0.0.7 > any tcp/22 on edge2")
            desk.fill("Label traffic", "Label", source="10.0.0.8")
            expect(desk.rows("verdicts")).to_have_text(re.compile("10.0.0.8.*Attack"))
            assert rules(desk) == [1]
        finally:
            proxy.terminate()


def test_rates_and_traffic_are_charted_with_axes(desk, bench):
    bench.report()
    for second in range(12):
        for edge, detection in (("edge1", 0.7), ("edge2", 0.8)):
            rates = {"detection": detection + second / 110, "false_alarms": 0.02}
            health = Health(packets=250 * second, model_round=second, rates=rates)
            bench.controller.on_report(edge, EdgeReport(sent=bench.now, health=health), bench.now)
        bench.switches["edge1"].drop(1, 40)
        bench.wait(1)
    desk.open()
    learning, load = desk.page.locator("#learning"), desk.page.locator("#load")
    expect(learning.locator(".legend span")).to_have_text(
        ["Attacks detected: 85%", "False alarms: 2%"]
    )
    expect(learning.locator("text")).to_have_text(["0%", "50%", "100%", "Round 1", "Round 11"])
    expect(load.locator(".legend span")).to_have_text(["Seen by the edges: 500", "Dropped: 40"])
    expect(load.locator("text.y")).to_have_text(["0", "300", "600"])


def test_a_double_click_lifts_one_block_rows_hold_still_and_it_can_be_undone(desk, bench):
    floods(bench, 3)
    first_end = bench.enforcer.live.get(3).expires
    desk.open()
    lift = desk.page.get_by_role("button", name="Lift block 3")
    lift.hover()
    place = lift.bounding_box()
    desk.page.mouse.dblclick(place["x"] + 9, place["y"] + 9, delay=150)
    expect(desk.rows("blocks").first).to_contain_text("Ended")
    with desk.turn():
        floods(bench, 5, first=4)
    expect(desk.page.locator("#blocks")).to_contain_text("More rows will show")
    assert abs(lift.bounding_box()["y"] - place["y"]) < 2
    desk.page.mouse.click(place["x"] + 9, place["y"] + 9)
    assert rules(desk) == [1, 2, 4, 5, 6, 7, 8]
    desk.press("Undo")
    expect(desk.rows("blocks", "10.0.1.3")).to_contain_text(re.compile("#9by an alert.*Active"))
    with desk.turn():
        assert bench.now < bench.enforcer.live.get(9).expires < first_end + 0.1
        assert bench.report(3, src_ip="10.0.1.3") == "blocked"


def test_block_now_shortens_no_block(desk, bench):
    bench.report(action="notice")
    desk.open()
    desk.press("Pause updates")
    expect(desk.page.locator("header")).to_contain_text(re.compile(r"Paused: this is [1-9]"))
    with desk.turn():
        order = {"match": bench.api.get("/api/alerts").json[0]["match"], "edge": "edge1"}
        bench.api.post("/api/blocks", json=order | {"seconds": 3000})
    desk.press("Block now")
    expect(desk.page.locator("#notice")).to_contain_text("for 50 min")
    expect(desk.rows("blocks")).to_have_text(re.compile("#2.*50 min"))


def test_attacks_in_progress_are_those_that_go_on_now(desk, bench):
    def drop(block, packets, seconds):
        with desk.turn():
            for _ in range(2 * seconds):
                bench.switches["edge1"].drop(block, packets)
                bench.wait()

    bench.report()
    drop(1, 1000, 3)
    desk.open()
    attacks = desk.page.locator("#attacks")
    expect(attacks).to_contain_text("SYN flood")
    drop(1, 2, 5)  # The host's other programs retry.
    expect(attacks).to_have_text("All quiet.")
    with desk.turn():
        bench.report(2, kind="port_scan", action="notice", src_ip="10.0.0.2", dest_port=None)
    desk.press("Block now", desk.rows("alerts", "Port scan"))
    expect(desk.rows("blocks", "#2")).to_contain_text("Active")
    drop(2, 50, 10)
    expect(attacks).to_have_text(re.compile("Port scan.*Blocked"))


def test_an_alert_shows_its_present_state(desk, bench):
    floods(bench, 1)
    desk.open()
    state = desk.rows("alerts").locator(".badge")
    expect(state).to_have_text("Blocked")
    desk.press("Lift block 1")
    expect(state).to_have_text("Lifted")
    desk.press("Benign")
    expect(state).to_have_text("Pardoned")
    with desk.turn():
        assert bench.report(src_ip="10.0.1.1") == "pardoned"
    desk.press("Withdraw verdict 1")
    expect(state).to_have_text("Not blocked")
    desk.press("Block now")
    expect(state).to_have_text("Blocked")


def test_lifting_all_of_the_second_page_leads_to_the_first(desk, bench):
    floods(bench, 12)
    desk.open()
    desk.press("Older", desk.page.locator("#blocks"))
    for number in (2, 1):
        desk.press(f"Lift block {number}")
    wait_for(lambda: len(rules(desk)) == 10)
    desk.page.mouse.move(0, 0)
    expect(desk.rows("blocks", "Active")).to_have_count(10)


def test_allowing_everything_asks_first_and_the_header_says_so(desk, bench):
    floods(bench, 1)
    desk.open()
    for answer in ("dismiss", "accept"):
        assert rules(desk) == [1]
        desk.page.once("dialog", lambda dialog, answer=answer: getattr(dialog, answer)())
        desk.page.get_by_label("Address or network to allow").fill("0.0.0.0/0")
        with desk.page.expect_response("**/api/status*"):
            desk.press("Allow")
        desk.page.wait_for_function("() => !document.forms.allow.isBusy")
    expect(desk.page.locator("header")).to_contain_text("Not enforcing: all of 0.0.0.0/0")
    desk.press("Undo")
    expect(desk.page.locator("header .badge")).to_have_text("Enforcing")
    wait_for(lambda: rules(desk) == [2])


def test_a_search_finds_kinds_and_networks_and_outlives_a_reload(desk, bench):
    bench.report()
    bench.report(2, kind="port_scan", src_ip="10.0.2.2", dest_ip="10.0.10.3")
    desk.open()
    for word, kind in (("syn-flood", "SYN"), ("scan", "Port scan"), ("10.0.0.0/24", "SYN")):
        desk.page.get_by_role("searchbox").fill(word)
        desk.page.keyboard.press("Enter")
        expect(desk.rows("alerts")).to_have_text([re.compile(kind)])
    desk.page.reload()
    expect(desk.page.get_by_role("searchbox")).to_have_value("10.0.0.0/24")
    expect(desk.rows("alerts")).to_have_text([re.compile("SYN")])


def test_rounds_and_actions_are_paged_and_a_rollback_names_its_round(desk, bench):
    for number in range(1, 13):
        record = RoundRecord(number=number, outcome="adopted", started=bench.now)
        bench.controller.store.record("round", record.model_dump_json())
        bench.api.post("/api/allowlist", json={"network": f"10.9.0.{number}"})
        bench.wait()
    bench.controller.store.save_model(2, b"sealed")
    desk.open()
    desk.press("Older", desk.page.locator("#actions"))
    expect(desk.rows("actions").last).to_contain_text("Allow 10.9.0.1/32")
    desk.press("Older", desk.page.locator("#rounds"))
    desk.page.once("dialog", lambda dialog: dialog.accept())
    desk.press("Roll back to round 2")
    expect(desk.page.locator("#notice")).to_contain_text("the model of round 2")
    desk.press("Newer", desk.page.locator("#rounds"))
    expect(desk.rows("rounds").first).to_contain_text("Rolled backto the model of round 2")


def test_a_slow_review_holds_up_no_other_part_of_the_page(desk, bench):
    bench.api.put("/api/mode", json={"observe_only": True})
    floods(bench, 1)
    held = []
    desk.page.route("**/api/review?*", lambda request: held.append(request))
    desk.open()
    expect(desk.rows("alerts")).to_contain_text("10.0.1.1")
    expect(desk.page.locator("#review")).to_contain_text("working out the review")
    [request] = held
    request.continue_()
    expect(desk.rows("review")).to_contain_text("10.0.1.1")


def test_the_review_exempts_one_group_and_confirms_another(desk, bench, tmp_path):
    bench.api.put("/api/mode", json={"observe_only": True})
    floods(bench, 2)
    desk.open()
    for host, answer, state in ((1, "Exempt", "Exempt"), (2, "Confirm", "Confirmed")):
        group = desk.rows("review", f"10.0.1.{host}")
        group.get_by_role("button", name=answer).click()
        expect(group.locator(".badge")).to_have_text(state)
    expect(desk.rows("exemptions")).to_contain_text("10.0.1.1 → 10.0.0.9")
    desk.page.once("dialog", lambda dialog: dialog.accept())
    desk.fill("Set a kind's mode", "Set", kind="syn-flood", mode="enforce")
    expect(desk.page.locator("header")).to_contain_text("but blocking SYN flood")
    desk.fill("Exempt traffic", "Exempt", source="10.3.0.0/24", hours="2", note="<b>lab</b>")
    expect(desk.rows("exemptions", "10.3.0.0/24")).to_contain_text("<b>lab</b>2.0 h")
    with desk.turn():
        outcomes = [bench.report(5 + n, src_ip=f"10.0.1.{n}") for n in (1, 2)]
    assert outcomes == ["exempt", "blocked"]
    for width in (1360, 360):
        desk.page.set_viewport_size({"width": width, "height": 900})
        desk.page.screenshot(path=tmp_path / f"{width}.png", full_page=True)
        assert desk.page.evaluate("document.documentElement.scrollWidth") <= width
