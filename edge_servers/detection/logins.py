"""Which refused logins are guesses.

A program with an old password is refused too, but it tries nothing new.

A web form answers a wrong password with an ordinary page. A client that has logged in goes on to
other pages. One that guesses stays at the form, changes what it sends, and gets the same page back
each time. So does a script that logs in to many accounts, but its page is the one that the form's
other clients got before they went on.
"""

import numpy as np

from edge_servers.capture import packet as p
from edge_servers.detection.index import mix, spot
from edge_servers.kernels import Record, inlined

_DOUBTED, _REFUSED, _MOST = 2, 12, 24
"""Such answers in a row after which they are no success, after which they are refusals."""
_OTHER_PAGE = 2
_FULL_SEGMENT, _NO_PAGE = 1400, 0xFFFF
_SAME_PAGE_BYTES = 64
"""One page may differ by this much from one user to the next."""
_LARGEST_LEAD = 32
_FILTER_BITS, _MOST_KEPT = 32, 12


@inlined
def is_new_attempt(client: Record, state: Record, salt: np.uint64) -> bool:
    """One whose password the capture hides is taken for new."""
    if not state.attempt & 0xFFFF:
        return True
    known, bit = client.refused_logins, 1 << spot(mix(salt, state.attempt), _FILTER_BITS)
    if known & bit:
        return False
    kept = 0
    for position in range(_FILTER_BITS):
        kept += known >> position & 1
    client.refused_logins = known | bit if kept < _MOST_KEPT else bit
    return True


@inlined
def on_request(
    client: Record, service: Record, packet: Record, state: Record, seen: Record
) -> None:
    state.logs_in = packet.content == p.LOGIN_ATTEMPT
    if packet.content == p.PAGE_PART:  # A refusal has its style sheet and pictures too.
        return
    if state.logs_in:
        client.form = packet.page
    is_form = packet.content == p.LOGIN_PAGE or 0 < packet.page == client.form
    if state.logs_in or is_form:
        client.logins_vary |= client.logins > 0 and not seen.same_request
    else:
        if client.is_at_form and not is_doubted(client):
            _vote_for_welcome(client, service)
        client.logins = max(client.logins - _OTHER_PAGE, 0)
        client.logins_vary &= client.logins > 0
    client.is_at_form = False


@inlined
def on_answer(client: Record, packet: Record, seen: Record) -> None:
    """The answer to an attempt. A redirect is how most forms let a client in."""
    size = _NO_PAGE if packet.content == p.NO_PAGE else min(packet.payload, _FULL_SEGMENT)
    if size == _NO_PAGE:
        client.logins = 0
    else:
        is_same = size == client.login_answer
        client.logins = min(client.logins + 1, _MOST) if is_same else client.logins // 2
    client.login_answer, client.is_at_form = size, True
    if client.logins_vary and client.logins >= _REFUSED:
        seen.guessed = seen.denied = seen.events = 1


@inlined
def is_doubted(client: Record) -> bool:
    return bool(client.logins_vary and client.logins >= _DOUBTED)


@inlined
def is_unwelcome(client: Record, service: Record) -> bool:
    is_known = service.welcome_lead > 0 and client.login_answer > 0
    return bool(is_known and client.form == service.form and not _is_welcomed(client, service))


@inlined
def _is_welcomed(client: Record, service: Record) -> bool:
    size, other = client.login_answer, service.welcome
    is_same_page = max(size, other) - min(size, other) <= _SAME_PAGE_BYTES
    return bool(is_same_page and client.form == service.form)


@inlined
def _vote_for_welcome(client: Record, service: Record) -> None:
    """A majority vote, since some users give up after a refusal and go elsewhere."""
    if not service.welcome_lead:
        service.form, service.welcome = client.form, client.login_answer
    step = 1 if _is_welcomed(client, service) else -1
    service.welcome_lead = min(service.welcome_lead + step, _LARGEST_LEAD)
