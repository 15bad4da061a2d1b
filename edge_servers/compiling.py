"""Compiles the packet path ahead of its first use."""

import numpy as np

from edge_servers.bypassing import Bypasses
from edge_servers.capture import formats, parser, ring
from edge_servers.capture.packet import PACKET
from edge_servers.detection.flow_statistics import HEADERS, SPREADS, FlowStatistics
from edge_servers.detection.meter import FlowMeter
from edge_servers.detection.pipeline import Pipeline
from edge_servers.link.watch import LinkWatch


def compile_packet_path() -> None:
    """Run every kernel once, on no packets, which leaves it in Numba's cache."""
    nothing, frames = np.zeros(16, np.uint8), np.zeros(0, parser.FRAME)
    for walk in (formats.walk_pcap, formats.walk_pcapng):
        walk(nothing, np.zeros(1, formats.CURSOR), np.zeros(1, formats.INTERFACE), frames)
    ring.walk_blocks(np.zeros((1, 16), np.uint32), 0, frames)
    packets = parser.Parser()(nothing, frames)
    _, places = FlowMeter().feed(packets)
    for kind in (SPREADS, HEADERS):
        FlowStatistics(kind).add(packets, places)
    pipeline, packets = Pipeline(), np.zeros(0, PACKET)
    pipeline.finish()
    LinkWatch(pipeline.site).feed(packets)
    Bypasses(lambda changes: None).feed(packets, 0)
