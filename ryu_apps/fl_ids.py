"""The controller, as a Ryu app: ``ryu-manager ryu_apps/fl_ids.py``."""

import gc
import logging
import random
import ssl
import sys
from collections import defaultdict
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import eventlet

from flids_core.errors import one_line_errors
from flids_core.priority import run_promptly
from flids_core.site.bundles import Site
from flids_core.site.lab_settings import lab_settings
from flids_core.site.ports import allow_many_files, check_free, listen
from flids_core.site.provisioning import provision
from flids_core.site.storage import held
from ryu_apps.api.edges import edge_api
from ryu_apps.api.operator import operator_api
from ryu_apps.api.serving import serve
from ryu_apps.api.sharing import share_port
from ryu_apps.controller import CHECK_SECONDS, Controller
from ryu_apps.framework import (
    NAME,
    App,
    accept_switches,
    events,
    handler,
    mend_flow_listing,
    ofp,
    on,
    set_openflow_options,
    take_web_routes,
)
from ryu_apps.openflow import flows
from ryu_apps.openflow.connection import SharedConnection
from ryu_apps.openflow.outbox import Outbox
from ryu_apps.openflow.packet_in import read_packet_in

log = logging.getLogger("flids")
TICK_SECONDS = 0.1
OBJECTS_A_COLLECTION = 20_000
"""At Python's 700, a site of 1,000 switches stands still for a full one every few seconds."""


@dataclass(frozen=True)
class ListPart:
    """An event: one part of a switch's list of flows or of meters, as it was sent."""

    switch: Any
    reply: bytes


class FederatedIds(App):  # type: ignore[misc]
    """Passes OpenFlow events to the ``Controller``, and serves the edges and the operator."""

    OFP_VERSIONS = (ofp.OFP_VERSION,)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._held = ExitStack()
        self._listed: dict[Any, list[bytes]] = defaultdict(list)
        self._ports: dict[Any, list[Any]] = defaultdict(list)
        self._outboxes: dict[Any, Outbox] = {}
        self._transit: dict[Any, Outbox] = {}
        """The switches that have no edge. flids only asks for their ports."""
        logging.getLogger("flids.http").setLevel(logging.WARNING)
        with one_line_errors():
            self._open(Site.here())

    def _open(self, site: Site) -> None:
        provision(site, lab_settings())
        bundle = site.controller
        ports = set_openflow_options(bundle.settings().controller)
        check_free(ports, bundle.settings_file)
        self._held.enter_context(held(bundle.folder, "A controller"))
        self._controller = Controller(bundle)
        self._controller.on_new_switch = self._take_described
        self._switches = self._controller.enforcer.switches
        self._now = self._controller.clock.now
        self._controller.openflow_port = ports.openflow_port
        accept_switches(SharedConnection, bundle.tls(server=True) if ports.openflow_tls else None)
        mend_flow_listing()
        allow_many_files()
        edges = listen(str(ports.address), ports.edge_port)
        operators = listen(str(ports.operator_address), ports.operator_port)
        operator_routes: Any = operator_api(self._controller)
        if others := take_web_routes(ports.operator_port):
            operator_routes = share_port(operator_routes, others)
            log.info("the other apps' web routes are at %s, and need no token", ports.operator_url)
        operator_tls = bundle.tls(server=True) if ports.operator_tls else None
        if operator_tls:
            operator_tls.verify_mode = ssl.CERT_NONE  # An operator shows a token instead.
        self._services = [
            (serve, edges, edge_api(self._controller), bundle.tls(server=True)),
            (serve, operators, operator_routes, operator_tls),
            *((self._keep_notifying, channel) for channel in self._controller.notifier.channels),
            (self._keep_time,),
        ]
        log.info(
            "flids on %s, site %s: OpenFlow on %d, edges on %d, operators on %d",
            *(NAME, site.home, ports.openflow_port, ports.edge_port, ports.operator_port),
        )
        # Printed rather than logged, so that the framework's log file does not get it.
        link = f"{ports.operator_url}/#{self._controller.sign_in.new_code().code}"
        print(f"Dashboard: {link} (works once; 'flids dashboard' gives another)", file=sys.stderr)

    def start(self) -> None:
        super().start()
        gc.freeze()
        gc.set_threshold(OBJECTS_A_COLLECTION)
        run_promptly()
        for service in self._services:
            eventlet.spawn_n(*service)

    def _edge_of(self, switch: Any) -> str | None:
        edge = self._controller.edge_of(switch.id)
        settings = self._controller.settings
        if edge is None or not settings.controller.openflow_tls:
            return edge
        with suppress(OSError, ValueError):  # It has hung up.
            shown = self._controller.edge_shown_by(switch.socket.getpeercert(binary_form=True))
            return edge if shown == (settings.edges[edge].certificate_of or edge) else None
        return None

    def _admit(self, switch: Any, message: bytes) -> bool:
        edge = self._controller.edge_of(switch.id) if switch in self._outboxes else None
        if edge is None or (packet := read_packet_in(message)) is None:
            return True
        return self._controller.table_misses.admit(edge, packet, self._now())

    def _keep_time(self) -> None:
        while True:
            self._controller.tick(self._now())
            eventlet.sleep(TICK_SECONDS)

    def _keep_notifying(self, channel: str) -> None:
        while True:
            eventlet.sleep(self._controller.notifier.deliver(channel))

    def _keep_checking(self, switch: Any, edge: str) -> None:
        """Each switch has its own clock, so that the answers of a large site are spread out."""
        while switch in self._outboxes:
            self._switches.check_if_due(edge, self._now())
            eventlet.sleep(CHECK_SECONDS)

    @on(events.EventOFPStateChange, handler.MAIN_DISPATCHER)
    def on_connect(self, event: Any) -> None:
        self._take(event.datapath)

    def _take_described(self) -> None:
        """A switch that was attached calls before its edge has said that it is its own."""
        for switch in [one for one in self._transit if self._controller.edge_of(one.id)]:
            del self._transit[switch]
            self._take(switch)

    def _take(self, switch: Any) -> None:
        if edge := self._edge_of(switch):
            log.info("the switch of %s is connected", edge)
            switch.socket.on_list = lambda part: self.send_event(self.name, ListPart(switch, part))
            switch.socket.admit = partial(self._admit, switch)
            self._outboxes[switch] = Outbox(switch)
            self._switches.connect(edge, self._outboxes[switch], self._now())
            eventlet.spawn_after(CHECK_SECONDS * random.random(), self._keep_checking, switch, edge)
        elif self._controller.edge_of(switch.id):
            log.warning("switch %d is left alone: it showed another edge's certificate", switch.id)
        else:
            log.info("switch %d is left alone: no edge has that datapath_id yet", switch.id)
            self._transit[switch] = Outbox(switch)
            self._transit[switch](flows.list_ports())

    @on(events.EventOFPStateChange, handler.DEAD_DISPATCHER)
    def on_disconnect(self, event: Any) -> None:
        switch = event.datapath
        self._listed.pop(switch, None)
        self._ports.pop(switch, None)
        if self._transit.pop(switch, None) and all(one.id != switch.id for one in self._transit):
            self._controller.wiring.forget(switch.id)
        outbox = self._outboxes.pop(switch, None)
        if outbox and (edge := self._controller.edge_of(switch.id)):
            log.warning("the switch of %s is disconnected", edge)
            self._switches.disconnect(edge, outbox)

    @on(ListPart)
    def on_list(self, event: ListPart) -> None:
        switch = event.switch
        self._listed[switch].append(event.reply)
        if flows.more_follows(event.reply):
            return
        parts = self._listed.pop(switch)
        if edge := self._edge_of(switch):
            if flows.is_meter_list(event.reply):
                self._switches.on_meters(edge, flows.read_meters(parts), self._now())
            else:
                self._switches.on_flows(edge, flows.read_cookies(parts), self._now())

    @on(events.EventOFPPortDescStatsReply, handler.MAIN_DISPATCHER)
    def on_ports(self, event: Any) -> None:
        switch = event.msg.datapath
        self._ports[switch] += event.msg.body
        if not event.msg.flags & ofp.OFPMPF_REPLY_MORE:
            described = self._ports.pop(switch)
            if edge := self._edge_of(switch):
                self._controller.on_ports(edge, described)
            elif switch in self._transit:
                self._controller.wiring.describe(switch.id, described)

    @on(events.EventOFPPortStatus, handler.MAIN_DISPATCHER)
    def on_port_change(self, event: Any) -> None:
        switch = event.msg.datapath
        if send := self._outboxes.get(switch) or self._transit.get(switch):
            send(flows.list_ports())

    @on(events.EventOFPErrorMsg, handler.MAIN_DISPATCHER)
    def on_error(self, event: Any) -> None:
        error = event.msg
        if flows.refused_cookie(error.data) == flows.Cookie.FORWARDING:
            log.info("switch %d has a default flow of its own, and keeps it", error.datapath.id)
        elif edge := self._edge_of(error.datapath):
            log.error("OpenFlow error at %s: type %d, code %d", edge, error.type, error.code)
            self._switches.on_refusal(edge, flows.refused_cookie(error.data))
