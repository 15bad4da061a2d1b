"""How the site is doing, from its settings and from what the switches and edges have said."""

from flids_core.messages.operating import EdgeStatus, Status
from flids_core.messages.reports import Health
from ryu_apps.controller import Controller

SILENT_SECONDS = 5.0
"""An edge reports every second."""
MISSING_SECONDS = 60.0
MOST_ATTACKS = 50
NEVER_HEARD = None, Health()


def site_status(controller: Controller, now: float) -> Status:
    enforcer, without_model = controller.enforcer, controller.rounds.edges_without_model
    attacks, notices = enforcer.attacks.in_progress(now, MOST_ATTACKS)
    return Status(
        time=controller.clock.date(now),
        **vars(enforcer.overrides.site_mode),
        problems=controller.problems(now),
        round=controller.rounds.number,
        step=controller.rounds.step,
        waiting_for=controller.rounds.waiting_for(now),
        openflow_port=controller.openflow_port,
        transit_switches=controller.wiring.transit_switches(),
        live_blocks=len(enforcer.live),
        attacks=attacks,
        notices=notices,
        edges={
            name: _edge(controller, name, now, lacks_model=name in without_model)
            for name in controller.settings.edges
        },
    )


def _edge(controller: Controller, name: str, now: float, *, lacks_model: bool) -> EdgeStatus:
    settings, enforcer = controller.settings.edges[name], controller.enforcer
    heard, health = controller.health.get(name, NEVER_HEARD)
    silence = 0.0 if heard is None else now - heard
    is_silent = silence > SILENT_SECONDS
    is_connected = enforcer.switches.is_connected(name)
    is_missing = now - controller.last_missed.get(name, 0) < MISSING_SECONDS
    lifts = 0 if is_connected else len(enforcer.switches.unconfirmed_lifts(name))
    troubles = {
        "It has not reported since the controller started.": heard is None,
        f"It has been silent for {silence:.0f} s.": is_silent,
        "Its switch is not connected, so it can get no new block.": not is_connected,
        "It gets no copies of its switch's traffic.": controller.copy_fault(name),
        f"Its switch has not confirmed {lifts} lift{'s' * (lifts > 1)}, and may still drop.": lifts,
        f"It cannot keep up, and has missed {health.missed_packets:,} packets.": is_missing,
        "It cannot open the site's model, and detects with the one that it had.": lacks_model,
        f"It does not learn, as its trainer keeps dying: {health.trainer_fault}": (
            health.trainer_fault
        ),
        f"It lost {health.lost_alerts:,} alerts that it could not send.": health.lost_alerts,
    }
    return EdgeStatus(
        **vars(health),
        state="never_reported" if heard is None else "silent" if is_silent else "reporting",
        last_report=heard and controller.clock.date(heard),
        switch_connected=is_connected,
        datapath_id=f"{settings.datapath_id:016x}",
        cell=settings.cell,
        observe_only=enforcer.overrides.is_observing(name),
        live_blocks=enforcer.live.count(name),
        ports=controller.wiring.ports(settings.datapath_id),
        troubles=[text for text, applies in troubles.items() if applies],
    )
