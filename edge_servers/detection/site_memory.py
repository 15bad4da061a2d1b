"""The site's tables as the rest of the edge uses them, in memory or in a file."""

import secrets
from pathlib import Path

import numpy as np
from numpy.lib.recfunctions import assign_fields_by_name

from edge_servers.capture import packet as p
from edge_servers.detection.addresses import OWNER, STATION, AddressTable, set_leasing
from edge_servers.detection.site_tables import HEADER, SiteTables
from edge_servers.detection.usage import DISTRUST_SECONDS, KEY, USAGE, UsageTable
from edge_servers.kernels import Record, Records
from edge_servers.mapping import mapped
from flids_core.messages.probes import mac_text
from flids_core.messages.reports import MOST_BINDINGS, Binding, Role

FORMAT = 3
_TABLES = {
    "stations": (STATION, 1 << 13),
    "owners": (OWNER, 1 << 14),
    "clients": (USAGE, 1 << 16),
    "services": (USAGE, 1 << 14),
}
_LAYOUT = np.dtype(
    [
        ("header", HEADER, 1),
        *((f"{name}_keys", KEY, size + 1) for name, (_, size) in _TABLES.items()),
        *((name, row, size + 1) for name, (row, size) in _TABLES.items()),
    ],
    align=True,
)
_RECENT_SECONDS = 300.0
_MAC_BITS = 2**48 - 1


def _open(folder: Path) -> Records:
    """A new file starts with what the newest earlier one holds, and that one is kept."""
    path, *older = (folder / f"site-v{version}.npy" for version in range(FORMAT, 0, -1))
    earlier = next((file for file in older if file.exists()), path)

    def migrated() -> Records:
        whole = np.zeros(1, _LAYOUT)
        assign_fields_by_name(whole, np.load(earlier))
        if earlier == older[-1]:  # Version 1 did not count requests, but none exceeded this.
            for name in ("clients", "services"):
                whole[name]["usual_requests"] = whole[name]["usual_packets"]
        return whole

    return mapped(path, (1,), _LAYOUT, migrated if earlier.exists() and not path.exists() else None)


class SiteMemory:
    """The tables of addresses, clients and services. Those in a ``folder`` outlive a restart."""

    def __init__(self, folder: Path | None = None, salt: int | None = None) -> None:
        whole = _open(folder) if folder else np.zeros(1, _LAYOUT)
        part = {name: whole[name][0] for name in _LAYOUT.names or ()}
        self.tables = SiteTables(
            part["header"],
            AddressTable(
                part["stations_keys"], part["stations"], part["owners_keys"], part["owners"]
            ),
            UsageTable(part["clients_keys"], part["clients"]),
            UsageTable(part["services_keys"], part["services"]),
        )
        self._header = part["header"][0]
        if not self._header["now"]:
            self._header["salt"] = secrets.randbits(64) if salt is None else salt
            self._header["now"] = 1
        # The kernels follow these without a check, and the file may have been damaged.
        part["owners"]["station"] %= len(part["stations"])
        self.learn_only_from_labels(False)

    def learn_only_from_labels(self, is_so: bool) -> None:
        """For a net that cannot yet raise alerts: without them an attack would pass for usual."""
        self._header["needs_labels"] = is_so

    @property
    def needs_labels(self) -> bool:
        return bool(self._header["needs_labels"])

    @property
    def now(self) -> float:
        """The tables' own clock, which follows the packets' but never steps back."""
        return float(self._header["now"])

    def was_served_after(self, talker: Record, time: float) -> bool:
        """Whether a talker, or for a target any of its clients, has been served since."""
        name = "client" if talker["client"] >= 0 else "service"
        row = (self.tables.clients if name == "client" else self.tables.services).rows[talker[name]]
        return bool(row["born"] < time < row["served_at"])

    def distrust(self, talker: Record) -> None:
        """Learn nothing for a while from a talker under an alert, or about its victim's load."""
        until = self.now + DISTRUST_SECONDS
        for table, name in ((self.tables.clients, "client"), (self.tables.services, "service")):
            if talker[name] >= 0:
                table.rows["alerted_until"][talker[name]] = until

    def set_leasing(self, answers: Records, is_server: bool) -> None:
        set_leasing(self.tables.addresses, self.tables.header, answers.copy(), is_server)

    def owners(self) -> list[tuple[int, int, int, int, int, bool]]:
        """Each address's halves, and its owner's port, VLAN and MAC, and whether that leases."""
        owners, stations = self._owners()
        places = stations[["in_port", "vlan", "mac", "leases"]].tolist()
        return [(*a, *b) for a, b in zip(owners[["hi", "lo"]].tolist(), places, strict=True)]

    def _owners(self) -> tuple[Records, Records]:
        table = self.tables.addresses
        owners = table.owners[table.owner_keys["expires"] > self.now]
        owners = owners[table.station_keys["key"][owners["station"]] == owners["station_key"]]
        return owners, table.stations[owners["station"]]

    def bindings(self, uplinks: frozenset[int] = frozenset()) -> tuple[Binding, ...]:
        """The addresses whose owners have a role or spoke lately, those on host ports first."""
        (owners, stations), now = self._owners(), self.now
        roles: dict[Role, np.ndarray] = {
            "router": (stations["routed_address"] != 0)
            & (stations["routed_address"] != owners["lo"]),
            "dhcp_server": stations["leases"],
        }
        has_role = roles["router"] | roles["dhcp_server"]
        is_listed = (has_role | (now - owners["heard_at"] < _RECENT_SECONDS)) & (
            stations["in_port"] > 0
        )
        order = np.lexsort((~has_role, np.isin(stations["in_port"], list(uplinks))))
        return tuple(
            Binding(
                address=p.ip(owners["hi"][row], owners["lo"][row]),
                in_port=int(stations["in_port"][row]),
                mac=mac_text(int(stations["mac"][row]) & _MAC_BITS),
                roles=frozenset(role for role, holders in roles.items() if holders[row]),
            )
            for row in order[is_listed[order]][:MOST_BINDINGS]
        )
