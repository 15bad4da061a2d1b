"""What is counted about a talker in each step of its activity."""

import numpy as np

STEPS = 6
"""The steps in a window."""

OTHER_PROTOCOLS = 255
"""One talker covers all the rare IP protocols, and takes their numbers for ports."""

PAIR, SOURCE, TARGET = range(3)
"""The views. A pair is one source's traffic to one destination. A source sees how its first
contacts with other hosts go, and a target how other hosts' first contacts with it go."""

COUNTED = {
    "seconds": "the length of the step",
    "events": "openings, slow signs, refused or delayed logins, and an eighth a stateless packet",
    # Once for a flow.
    "opened": "flows opened; every SYN counts",
    "failed": "flows opened, less handshakes completed and other flows answered",
    "unsolicited": "opened by what can only be an answer: a SYN-ACK, reset, echo reply or error",
    "midstream": "opened by TCP without a SYN",
    "resumed": "opened by TCP without a SYN, and since seen to advance; or by a server's FIN",
    "answered": "answered by the other end, and not refused",
    "refused": "met by a reset or an ICMP error",
    "expired": "met by a time-exceeded error",
    "completed": "handshakes completed",
    "aborted": "handshakes that the client reset",
    "served": "the server sent data",
    "banners": "the server spoke first",
    "closed": "connections closed",
    "unused": "connections closed before the client sent data",
    "distinct": "ports (for a pair) or hosts (otherwise) that are new in the window",
    "adjacent": "a port or host close to the one before",
    "same_port": "to the same port as the flow before",
    "same_source_port": "from the same port as the flow before",
    "to_service": "to a port under 1024",
    "to_login": "to a service that asks for a password",
    "from_service": "from a port under 1024, or that of a known amplifier",
    "to_group": "to a broadcast or multicast address",
    # A client's packets outside a working TCP connection or tunnel are stateless.
    "stateless": "stateless packets",
    "stateless_bytes": "their payload",
    "unanswered": "stateless packets after the first, in a flow that nothing answered",
    "rejected": "stateless packets in a flow that was refused",
    "out_of_turn": "stateless packets sent before the last was answered",
    "numbered": "stateless packets that count up like a stream, or that a connection just arranged",
    "from_https": "stateless packets from UDP port 443, as a download over QUIC is",
    "same_size": "stateless packets as long as the one before",
    "fragments": "stateless packets that are fragments",
    "replies": "answers to stateless packets",
    # Inside connections.
    "established": "the client's packets",
    "established_bytes": "their payload",
    "reply_bytes": "the server's payload, in any flow",
    "exchanges": "requests answered",
    "delayed": "logins answered briefly and after a pause, as a wrong password is",
    "denied": "logins refused",
    "slow": "connections left waiting, parts of a request, and windows kept shut",
    "stalled": "connections left waiting",
    "held": "seconds for which slow signs kept a connection open",
    "repeated": "SYNs sent again after a pause, as a real stack does",
    # Requests for web pages and for names.
    "requests": "requests in HTTP or TLS, and DNS queries",
    "same_request": "requests of the size, and for the page, of the client's last to that service",
    "waited": "seconds for which requests waited, counted when they are answered or given up",
    "guessed": "logins refused at a web form, by the same page again and again",
    "arranged": "datagrams in a flow that a connection just arranged, and nothing has refused",
    "crafted": "stateless packets that no system's stack writes, or that hold only filling",
    # Never features.
    "offered": "SYNs answered so soon that their client cannot have given up",
    "new_attempts": "refused logins, unless they are known to repeat an earlier one",
    "novel": "flows to a service that their client has not asked before",
    "other_page": "web requests for another page than the last, or in TLS for one of another size",
    "silence": "datagrams of zeros, after the first of their flow",
    "idle": "connections left waiting in which the client has said nothing",
    "dripping": "connections whose first HTTP request comes in parts that are no chunks of a body",
    "shut": "connections whose client shuts its window before it has received much",
    "proven": "events whose source showed that it receives at its address",
    "attack": "events in flows labelled as attacks",
    "unlabelled": "packets in flows with no label",
}
# What the site's tables held as the step ended. For a target, the sender is all its clients.
LEVELS = {
    "usual_flows": "new flows in a second of the sender's activity; 0 unless it is established",
    "usual_packets": "the same for its packets",
    "service_packets": "the same for all the service's clients",
    "answer_time": "how long the sender usually waits to be served",
    "was_served": "the sender has been served before, or its one-way traffic accepted",
    "was_refused": "the sender has been refused",
    "usually_crafted": "even the sender's packets that were served were crafted",
    "receiver_asks": "the receiver has been asking many hosts, or a group",
    "outage": "the service has stopped answering, and its load did not rise first",
    "harm": "the service's load rose, and then its other clients were kept waiting",
    "newcomer": "the sender came, or surged, with a load that strains the service",
    "unwelcome": "a web form answers the sender otherwise than the clients that it let in",
    "forged": "another host owns the source address",
    "relayed": "the sender is beyond a router or, in a file, beyond what may be an uplink",
}
COUNTS = np.dtype([(name, "f4") for name in COUNTED | LEVELS])
COLUMN = {name: column for column, name in enumerate(COUNTED | LEVELS)}
