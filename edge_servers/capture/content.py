"""What the first bytes of a payload say: a request, a login, a refusal."""

import numpy as np

from edge_servers.capture import packet as p
from edge_servers.kernels import Bytes, Record, byte, inlined


def _words(*texts: bytes) -> tuple[int, ...]:
    return tuple(int.from_bytes(text) for text in texts)


_METHODS = _words(b"GET ", b"POST", b"HEAD", b"PUT ")
_POST, _PUT, _HTTP, _UNAUTHORISED, _TIMED_OUT = _words(b"POST", b"PUT ", b"HTTP", b" 401", b" 408")
_NO_VERDICTS = _words(b" 3", b" 5")
# SMTP; then MQTT 3's CONNACK, for a bad password and for no authority.
_DENIALS = _words(b"535 ", b"\x20\x02\x00\x04", b"\x20\x02\x00\x05")
# SMTP says 530 to a client that has tried no password. Redis says -ERR of any mistake, and
# -WRONGTYPE of some, but -WRONGPASS of a password.
_FTP_DENIAL, _POP3_DENIAL = _words(b"530 ", b"-ERR")
_REDIS_DENIAL, _REDIS_DENIAL_END = _words(b"-WRO", b"NGPA")
_SMTP_PORTS, _POP3_PORT = (25, 587), 110
_MQTT5_DENIALS, _MQTT5_ANY_LENGTH = _words(b"\x20\x00\x00\x86", b"\x20\x00\x00\x87"), 0xFF80FFFF
_TLS_HANDSHAKE, _TLS_CIPHER_CHANGE, _FINISHED_BYTES = 0x1603, 0x1403, 100
_DNS_NOT_QUERY, _ONE_QUESTION, _MOST_ADDITIONAL = 0xF80F, 0x10000, 2

# Any five letters in a row of a request's target. An API refuses with 401, and means its 200.
_LOGIN_WORDS = _words(b"login", b"logon", b"ignin", b"gn_in", b"gn-in", b"auth ", b"y_che")
_SESSION_ENDINGS = _words(b"session ", b"essions ")
_SECRET_WORDS = _words(b"sword", b"asswd", b"pass=", b"&pwd=")
_API_WORDS = _words(b"/api/", b"oauth")
# The last four letters of a path that a browser fetches unasked.
_PART_ENDINGS = _words(b".css", b".png", b".jpg", b".gif", b".svg", b".ico", b"webp", b"off2")
(_SCRIPT_ENDING,) = _words(b".js")
_FIVE_LETTERS, _LOWER_CASE, _SPACE, _QUERY, _TARGET_AT = (1 << 40) - 1, 0x20, 0x20, 0x3F, 5
_DIGEST_FACTOR, _DIGEST_PRIME = 257, 65521
_BASIC, _BEARER = _words(b": Basic ", b" Bearer ")
_NO_PASSWORD, _PASSWORD_BYTES, _LONGEST_LOGIN = 1, 12, 256
_RETURN, _LINE_END, _CHUNK_DIGITS = 0x0D, 0x0D0A, 3


@inlined
def _word(data: Bytes, at: int) -> int:
    high = byte(data, at, 0) << 8 | byte(data, at, 1)
    return high << 16 | byte(data, at, 2) << 8 | byte(data, at, 3)


@inlined
def read_segment(data: Bytes, at: int, end: int, packet: Record) -> None:
    if _is_chunk(data, at, end):
        packet.content = p.CHUNK
    if at + 4 > end:
        return
    first = _word(data, at)
    if first in _METHODS:
        packet.starts_http = True
        is_login = _read_target(data, at, end, first == _POST, packet)
        is_upload = first in (_POST, _PUT) and not is_login
        packet.digest = _digest_credentials(data, at, end) or _NO_PASSWORD * is_upload
    elif first == _HTTP and at + 12 <= end:
        status = _word(data, at + 8)
        packet.denial = status == _UNAUTHORISED
        if status == _TIMED_OUT:
            packet.content = p.TIMED_OUT
        elif status >> 16 in _NO_VERDICTS:
            packet.content = p.NO_PAGE
    elif first >> 16 == _TLS_HANDSHAKE or (
        first >> 16 == _TLS_CIPHER_CHANGE and _record_is_alone(packet)
    ):
        packet.content = p.TLS_HANDSHAKE
    elif first == _FTP_DENIAL:
        packet.denial = packet.src_port not in _SMTP_PORTS
    elif first == _POP3_DENIAL:
        packet.denial = packet.src_port == _POP3_PORT
    elif first == _REDIS_DENIAL:
        packet.denial = at + 8 <= end and _word(data, at + 4) == _REDIS_DENIAL_END
    else:
        packet.denial = first in _DENIALS or first & _MQTT5_ANY_LENGTH in _MQTT5_DENIALS


@inlined
def digest_ending(data: Bytes, at: int, end: int, packet: Record) -> None:
    """A login by FTP, POP3, SMTP, Redis or MQTT is brief, and ends with its password."""
    last = at + packet.payload
    if 0 < packet.payload <= _LONGEST_LOGIN and last <= end and not packet.starts_http:
        digest = np.int64(0)
        for position in range(max(at, last - _PASSWORD_BYTES), last):
            digest = digest * _DIGEST_FACTOR + byte(data, position, 0)
        packet.digest = digest % _DIGEST_PRIME + 1


@inlined
def _digest_credentials(data: Bytes, at: int, end: int) -> int:
    """Of a request's Authorization header, if the capture holds enough of it."""
    letters, digest = np.int64(0), 0
    for position in range(at, end):
        letter = byte(data, position, 0)
        if digest and letter == _RETURN:
            return digest
        letters = letters << 8 | letter
        if letters == _BEARER:
            return _NO_PASSWORD
        if digest or letters == _BASIC:
            digest = (digest * _DIGEST_FACTOR + letter) % _DIGEST_PRIME + 1
    return 0


@inlined
def _is_chunk(data: Bytes, at: int, end: int) -> bool:
    """It begins with its length in hexadecimal, on a line of its own."""
    for position in range(at, min(at + _CHUNK_DIGITS, end - 2)):
        letter = byte(data, position, 0)
        if not (0x30 <= letter <= 0x39 or 0x61 <= letter | _LOWER_CASE <= 0x66):
            return False
        if byte(data, position, 1) << 8 | byte(data, position, 2) == _LINE_END:
            return True
    return False


@inlined
def _record_is_alone(packet: Record) -> bool:
    """The end of a TLS handshake can share its segment with the first request."""
    headers = 72 if packet.src_hi else 52
    return bool(packet.length <= headers + _FINISHED_BYTES)


@inlined
def read_datagram(data: Bytes, at: int, end: int, packet: Record) -> None:
    """A DNS query is known by its header, on any port."""
    is_query = at + 12 <= end and _word(data, at + 4) == _ONE_QUESTION
    if is_query and not _word(data, at) & _DNS_NOT_QUERY:
        packet.content = p.DNS_QUERY * (_word(data, at + 8) <= _MOST_ADDITIONAL)


@inlined
def _read_target(data: Bytes, at: int, end: int, is_post: bool, packet: Record) -> bool:
    """Returns whether it names a login."""
    letters, is_login, has_secret, is_api = np.int64(0x2F), False, False, False
    target, path, is_login_path, is_part = np.int64(1), np.int64(0), False, False
    for offset in range(_TARGET_AT, end - at):
        letter = byte(data, at, offset)
        if letter in (_QUERY, _SPACE) and path == 0:
            path, is_login_path, is_part = target, is_login, _is_part(letters)
        lower = letter | _LOWER_CASE if 0x41 <= letter <= 0x5A else letter
        letters = letters << 8 | lower
        word = letters & _FIVE_LETTERS
        is_api |= word in _API_WORDS
        is_login |= word in _LOGIN_WORDS or letters in _SESSION_ENDINGS
        has_secret |= bool(path > 0) and word in _SECRET_WORDS
        if letter == _SPACE:
            break
        target = (target * _DIGEST_FACTOR + letter) % _DIGEST_PRIME + 1
    if is_api:
        packet.content = 0
    elif has_secret or (is_login and is_post):
        packet.content = p.LOGIN_ATTEMPT
    else:
        packet.content = p.PAGE_PART if is_part else p.LOGIN_PAGE * is_login
    packet.page = path if has_secret or is_login_path else target
    return is_login or has_secret


@inlined
def _is_part(letters: np.int64) -> bool:
    return bool(letters & 0xFFFFFFFF in _PART_ENDINGS or letters & 0xFFFFFF == _SCRIPT_ENDING)
