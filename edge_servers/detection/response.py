"""The response to a talker that the net has called an attack: drop, limit or notice.

Proof is what no honest program does, even when its peers fail. Without proof a talker is blocked
only if it harms others or dwarfs its victim's usual load, and otherwise there is only a notice.
"""

from collections.abc import Callable
from dataclasses import dataclass

from edge_servers.capture import packet as p
from edge_servers.detection.counts import COLUMN, PAIR, SOURCE, TARGET
from edge_servers.detection.evidence import Evidence, tries_many_ports
from edge_servers.detection.features import Floats
from edge_servers.detection.usage import OVERLOAD, SLACK, SURGE, most_flows, most_packets
from flids_core.messages.alerts import Response
from flids_core.messages.attack_kinds import AttackKind

_MOST = 0.8
_HONEST_CROWD, _SHORTEST_RUN, _DNS_PORT = 3, 4, 53
_FEWEST_DRIPPING, _FEWEST_IDLE = 40, 300
_FEWEST_PORTS, _FEWEST_PACKETS = 50, 200
_MOST_CHECKED_PORTS, _FASTEST_CHECKS = 200, 100
"""A load balancer whose backends are down tries them all with real SYNs, in a few seconds."""
_FEWEST_SILENT_HOSTS, _SLOWEST_ARP_SWEEP = 100, 20
_SHORTEST_HANDSHAKE, _LONGEST_HANDSHAKE = 0.1, 1.0
_QUERY_BYTES = 200
# A second's worth of new flows, and of packets in one flow, that no retrying client keeps up.
_FLOOD_FLOWS, _FLOOD_PACKETS = 500, 2000
_MOST_RETRIES = 5000
_LASTING_SECONDS = 2.0
_HARMFUL_SECONDS, _UNRELENTING_SECONDS = 0.75, 1.5
# A browser has six connections to a server, asks for each thing once, and then its user reads.
_BROWSER_CONNECTIONS, _FEWEST_REPEATS, _LARGEST_PAGE, _ALWAYS_WAITING = 8, 15, 300, 0.7
_FASTEST_RECONNECTION, _NEW_SHARE = 5, 0.6


@dataclass(frozen=True)
class Episode:
    """A talker's latest window, and its counts since the net first suspected it."""

    latest: Evidence
    totals: Floats

    def __getitem__(self, name: str) -> float:
        return float(self.totals[COLUMN[name]])

    def share(self, part: str, whole: str = "opened") -> float:
        return self[part] / max(self[whole], 1)

    def load(self, name: str) -> float:
        """A second's worth. A burst is spread over a whole second, so that it must be large."""
        return self.latest[name] / max(self.latest["seconds"], 1)

    @property
    def is_usual(self) -> bool:
        """Whether an established sender is offering about what it always does."""
        flows, packets = self.latest.level("usual_flows"), self.latest.level("usual_packets")
        new_flows = self.load("opened") - self.load("repeated")
        return packets > 0 and (
            max(new_flows, self.load("denied")) <= most_flows(flows)
            and self.load("stateless") <= most_packets(packets)
        )

    @property
    def is_retrying(self) -> bool:
        """A real stack sends an unanswered SYN again. A tool can too, so the excuse has an end."""
        seen = self.latest
        most = _FLOOD_FLOWS if seen.share("crafted", "stateless") >= _MOST else _MOST_RETRIES
        new_flows = seen["opened"] - seen["repeated"]
        return seen.share("repeated") >= 0.1 and new_flows < most * seen["seconds"]

    @property
    def is_served(self) -> bool:
        """Whether nearly all that it asks for is answered, and none of it is kept waiting."""
        seen = self.latest
        is_failing = seen.share("failed") > 1 - _MOST or seen["unanswered"] or seen["slow"]
        return bool((seen["served"] or seen["replies"] or seen["exchanges"]) and not is_failing)

    @property
    def keeps_to_one_page(self) -> bool:
        return self.share("other_page", "requests") <= 1 - _MOST

    @property
    def is_fan_out(self) -> bool:
        """It sends each of many hosts a run of datagrams, as a pager or a poller does."""
        seen = self.latest
        is_run = seen.share("stateless") >= _SHORTEST_RUN
        return seen.view == SOURCE and seen.proto == p.UDP and is_run

    @property
    def may_be_resolver(self) -> bool:
        """A resolver passes on every query, and asks all the more when its upstream is down."""
        seen = self.latest
        is_to_name_server = seen.view == PAIR and seen.usual("dst_port") == _DNS_PORT
        return is_to_name_server and seen.kind.name == AttackKind.DNS_FLOOD

    @property
    def is_failing(self) -> bool:
        seen = self.latest
        return seen.share("failed") >= 0.5 or seen.share("unanswered", "stateless") >= 0.5


def respond(episode: Episode, is_host_port: bool) -> Response:
    """Only a source's own port may cut it off, unless it has proved that the address is its own."""
    seen = episode.latest
    if any(proves(episode) for proves in _PROOFS):
        is_shared = seen.view == TARGET and seen.whole_window["proven"] >= _HONEST_CROWD
        return "drop" if seen.is_proven or (is_host_port and not is_shared) else "limit"
    if seen.level("harm") and _causes_harm(episode):
        return "drop" if _hammers(episode) else "limit"
    if not episode.is_usual and _overwhelms(episode):
        return "limit"
    return "notice"


def usual_rate(episode: Episode, action: Response) -> float:
    """Packets a second, below which no limit may go, even one that a policy makes of a notice.

    A sender that was suspected from its start has no usual rate, and gets what it is being served.
    """
    seen = episode.latest
    offered = (seen["established"] + seen["stateless"]) / max(seen["seconds"], _SHORTEST_HANDSHAKE)
    return seen.level("usual_packets") or offered * (action == "notice" and episode.is_served)


def is_forgery(episode: Episode) -> bool:
    """Its source's owner lives elsewhere, and it completes nothing."""
    return bool(episode.latest.level("forged")) and episode.is_failing


def _is_crafted(episode: Episode) -> bool:
    """Packets that no system's stack writes, or datagrams that hold only filling."""
    seen = episode.latest
    if seen.share("crafted", "stateless") < _MOST or episode.is_retrying or episode.is_fan_out:
        return False
    is_slow = seen["stateless"] < _FLOOD_PACKETS * seen["seconds"] + _FEWEST_PACKETS
    if is_slow and seen.share("silence", "stateless") >= _MOST:
        return False  # Muted sound.
    if seen.level("usually_crafted") and seen.level("usual_packets"):
        most = most_packets(seen.level("usual_packets"))
        return episode.is_failing and episode.load("stateless") >= most
    is_probe = seen.view == SOURCE and seen.proto != p.TCP
    is_arranged = seen.share("numbered", "stateless") >= 0.5 or seen.share("resumed") >= 0.2
    return (episode.is_failing or is_probe) and not (is_arranged or _is_steady_feed(episode))


def _is_steady_feed(episode: Episode) -> bool:
    return episode.latest.proto != p.TCP and episode.is_usual


def _abandons_handshakes(episode: Episode) -> bool:
    """It is offered handshakes, and has had the time to complete them."""
    seen = episode.latest
    # A health check, or a client that has found a quicker path, resets what it does not want.
    is_tidy = seen.share("aborted", "offered") >= 0.5 > seen.share("crafted", "stateless")
    if is_tidy and episode["opened"] < _FLOOD_FLOWS * episode["seconds"]:
        return False
    is_offered = min(seen.share("offered"), episode.share("offered")) >= 0.3
    wait = _LONGEST_HANDSHAKE
    if seen.view == PAIR and seen.level("was_served"):
        wait = min(_SHORTEST_HANDSHAKE + SURGE * seen.level("answer_time"), wait)
    is_abandoned = seen.share("completed", "offered") < 1 - _MOST and episode["seconds"] >= wait
    return is_offered and is_abandoned and not (episode.is_usual or episode.is_retrying)


def _is_scan(episode: Episode) -> bool:
    """More ports than a client or a monitor has a use for, and not those of a traceroute."""
    seen = episode.latest
    is_hasty = episode["novel"] >= _FASTEST_CHECKS * episode["seconds"]
    may_check = seen.proto == p.TCP and not (
        is_hasty or seen.share("crafted", "stateless") >= _MOST
    )
    fewest = _MOST_CHECKED_PORTS if may_check else _FEWEST_PORTS
    is_new = episode["novel"] >= fewest and episode.share("answered") < 0.5
    return tries_many_ports(seen) and is_new and not episode["expired"]


def _is_sweep(episode: Episode) -> bool:
    """Very many neighbours that it never asked before, of which few answer and none serves it."""
    seen = episode.latest
    if seen.view != SOURCE or episode["novel"] < _FEWEST_SILENT_HOSTS or episode.is_fan_out:
        return False
    if seen.proto == p.ARP:
        is_hasty = episode["novel"] >= _SLOWEST_ARP_SWEEP * episode["seconds"]
        return is_hasty and episode.share("answered") < 0.25 and not seen.level("relayed")
    is_local = episode.share("adjacent") >= 0.5
    return is_local and episode.share("answered") < 0.25 and not episode.is_usual


def _is_refused_flood(episode: Episode) -> bool:
    """Datagrams that the receiver refuses, from a sender that it never served."""
    seen = episode.latest
    if episode.may_be_resolver:
        return False
    is_refused = seen.level("was_refused") or episode["refused"]
    if seen.proto == p.TCP:
        # A client may try a closed port as fast as it is refused, and a host that has restarted
        # resets all its old connections at once.
        is_lasting = episode["seconds"] >= _LASTING_SECONDS and seen.share("resumed") < 0.2
        is_refused = is_refused and is_lasting and seen.kind.name == AttackKind.TCP_FLOOD
    is_flood = episode.load("opened") >= _FLOOD_FLOWS or episode.load("stateless") >= _FLOOD_PACKETS
    return bool(is_refused and not seen.level("was_served") and is_flood and episode.is_failing)


def _is_senseless(episode: Episode) -> bool:
    """Floods for which no program has a use: of ICMP, or of large datagrams each in a new flow."""
    seen = episode.latest
    if seen.view == SOURCE or episode.is_usual or episode["stateless"] < _FEWEST_PACKETS:
        return False
    if seen.kind.name == AttackKind.ICMP_FLOOD:
        is_ping = seen.share("numbered", "stateless") >= 0.5
        is_fast = seen["stateless"] >= _FLOOD_FLOWS * seen["seconds"]
        if is_ping:  # `ping -f` waits for each answer.
            is_impatient = seen.share("out_of_turn", "stateless") >= 0.5
            return is_impatient and episode.load("stateless") >= _FLOOD_PACKETS
        return is_fast or (episode.is_failing and seen["stateless"] >= 50 * seen["seconds"])
    if seen.kind.name == AttackKind.REFLECTION:
        # Clients of NTP or IKE send from the port that they send to.
        is_symmetric = seen.usual("src_port") == seen.usual("dst_port") is not None
        return not (seen.level("receiver_asks") or is_symmetric)
    is_scattered = seen.proto == p.UDP and seen.share("opened", "stateless") >= _MOST
    is_large = seen.share("stateless_bytes", "stateless") >= _QUERY_BYTES
    is_many = episode["opened"] >= _FLOOD_FLOWS and not seen.level("was_served")
    return is_scattered and is_large and is_many and episode.is_failing


def _holds_connections(episode: Episode) -> bool:
    """It keeps requests unfinished, or opens hundreds of connections that it never uses."""
    seen = episode.latest
    if seen.view != PAIR:
        return False
    is_stranger = not seen.level("was_served")
    is_churn = seen.share("unused") >= _MOST and episode.load("unused") >= _FEWEST_IDLE
    is_idle = is_stranger and episode["idle"] >= _FEWEST_IDLE
    held = episode["dripping"] + episode["shut"] * (not seen.level("usual_packets"))
    return held >= _FEWEST_DRIPPING or is_idle or (is_churn and is_stranger)


def _guesses_passwords(episode: Episode) -> bool:
    """Its logins are refused in words, or by a shell after a pause, and it tries others."""
    seen = episode.latest
    if seen.kind.name != AttackKind.PASSWORD_GUESSING or episode.is_usual:
        return False  # Everyone is refused while a directory is down.
    is_at_form = 2 * seen["guessed"] > seen["denied"]
    if is_at_form and not seen.level("unwelcome"):
        return False  # For all that the edge knows, that page lets a client in.
    # Most logins by HTTP begin with a 401, and a client whose token has expired goes on with its
    # work. A guesser gets nothing else, and stays where it is.
    is_stuck = seen.share("denied", "exchanges") >= _MOST and episode.keeps_to_one_page
    if seen["requests"] and seen["denied"] and not (is_at_form or is_stuck):
        return False
    if episode["new_attempts"] < _NEW_SHARE * (episode["denied"] + episode["delayed"]):
        return False
    if seen.share("denied", "exchanges") >= 0.2:
        # A hidden password that is old comes at one length, and at the pace of reconnections.
        is_same = episode["same_request"] >= episode["exchanges"] - 1
        return not is_same or episode["denied"] > _FASTEST_RECONNECTION * episode["seconds"]
    return seen["delayed"] >= seen["events"] / 5 and not seen.level("usual_packets")


_PROOFS: tuple[Callable[[Episode], bool], ...] = (
    is_forgery,
    _is_crafted,
    _abandons_handshakes,
    _is_scan,
    _is_sweep,
    _is_refused_flood,
    _is_senseless,
    _holds_connections,
    _guesses_passwords,
)


def _causes_harm(episode: Episode) -> bool:
    """Of all who came with a harmful load, those who ask as no visitor in a crowd does."""
    seen = episode.latest
    if seen.view == TARGET:  # A rule for a crowd would catch those who are hurt, too.
        is_flood = episode.load("opened") >= _FLOOD_FLOWS and seen.share("completed") < 0.5
        return is_flood and not (episode.is_usual or episode.is_retrying)
    if episode["slow"] - episode["stalled"] >= _FEWEST_DRIPPING:
        return not episode.is_usual
    if not seen.level("newcomer") or episode["seconds"] < _HARMFUL_SECONDS:
        return False
    if not seen["requests"]:
        return episode.load("stateless") >= _FEWEST_PACKETS and not episode.is_retrying
    if not (seen.level("was_served") or episode["served"]) and episode.load("requests") < SLACK:
        return False  # A few requests to a server that answers nobody cost it nothing.
    at_once, requests = seen["waited"] / max(seen["seconds"], 1e-3), episode["requests"]
    is_always_waiting = at_once >= _ALWAYS_WAITING
    is_alike = seen.share("same_request", "requests") >= _MOST and episode.keeps_to_one_page
    return (
        (is_always_waiting and is_alike and requests >= _FEWEST_REPEATS)
        or (at_once > _BROWSER_CONNECTIONS and requests >= 2 * _FEWEST_REPEATS)
        or (requests >= _LARGEST_PAGE and (is_always_waiting or episode.load("requests") >= SLACK))
    )


def _hammers(episode: Episode) -> bool:
    """A stranger that goes on hurting others with one request, which no crawler or proxy does.

    A limit counts packets, and a small server can be kept busy by fewer than any limit.
    """
    seen = episode.latest
    is_stranger = seen.is_proven and not seen.level("usual_packets")
    is_unfinished = episode["slow"] - episode["stalled"] >= _FEWEST_DRIPPING
    is_alike = episode["same_request"] >= _MOST * episode["requests"] and episode.keeps_to_one_page
    return (
        is_stranger and (is_unfinished or is_alike) and episode["seconds"] >= _UNRELENTING_SECONDS
    )


def _overwhelms(episode: Episode) -> bool:
    """Unanswered traffic at many times the usual load: the one case in which rate is enough."""
    seen = episode.latest
    is_refused = seen.proto == p.TCP and seen.share("refused") >= 0.5
    if not episode.is_failing or episode.is_retrying or is_refused or episode.may_be_resolver:
        return False
    usual = seen.level("service_packets") or seen.level("usual_packets")
    is_lasting = episode["seconds"] >= _LASTING_SECONDS
    if episode.load("opened") >= max(2 * _FLOOD_FLOWS, SURGE * usual):
        return is_lasting
    is_new = not seen.level("usual_packets")
    # The usual load is one service's, and says nothing of traffic to many ports.
    is_known = usual > 0 and (seen.proto != p.UDP or seen.usual("dst_port") is not None)
    is_overload = is_known and episode.load("stateless") >= OVERLOAD * max(usual, SLACK)
    return is_overload and (is_new or is_lasting)
