"""MQTT 3.1, 3.1.1 and 5 packets (versions 3, 4 and 5), in both directions.

Writers check nothing, so that a test can send what is wrong. The reader is strict.
Properties are a dict by the names in PROPERTIES. "user" is a list of pairs (or, to write, a dict)
and "subscription_id" a list of numbers. To write, bytes stand for properties already encoded.
"""
import struct
from types import SimpleNamespace

(CONNECT, CONNACK, PUBLISH, PUBACK, PUBREC, PUBREL, PUBCOMP, SUBSCRIBE, SUBACK, UNSUBSCRIBE,
 UNSUBACK, PINGREQ, PINGRESP, DISCONNECT, AUTH) = range(1, 16)

PROPERTIES = {
    "payload_format": (0x01, "u8"),
    "message_expiry": (0x02, "u32"),
    "content_type": (0x03, "text"),
    "response_topic": (0x08, "text"),
    "correlation_data": (0x09, "binary"),
    "subscription_id": (0x0B, "varint"),
    "session_expiry": (0x11, "u32"),
    "assigned_client_id": (0x12, "text"),
    "server_keepalive": (0x13, "u16"),
    "auth_method": (0x15, "text"),
    "auth_data": (0x16, "binary"),
    "request_problem_info": (0x17, "u8"),
    "will_delay": (0x18, "u32"),
    "request_response_info": (0x19, "u8"),
    "response_info": (0x1A, "text"),
    "server_reference": (0x1C, "text"),
    "reason_string": (0x1F, "text"),
    "receive_maximum": (0x21, "u16"),
    "topic_alias_maximum": (0x22, "u16"),
    "topic_alias": (0x23, "u16"),
    "maximum_qos": (0x24, "u8"),
    "retain_available": (0x25, "u8"),
    "user": (0x26, "pair"),
    "maximum_packet_size": (0x27, "u32"),
    "wildcards_available": (0x28, "u8"),
    "subscription_ids_available": (0x29, "u8"),
    "shared_available": (0x2A, "u8"),
}
REPEATABLE = ("user", "subscription_id")
_BY_CODE = {code: (name, kind) for name, (code, kind) in PROPERTIES.items()}


class Malformed(AssertionError):
    """The peer sent what the specification does not allow."""


class Packet(SimpleNamespace):
    """Always has type, size, properties and reason; the rest depends on the type."""

    @property
    def user(self):
        return dict(self.properties.get("user", []))


def to_bytes(value):
    return value.encode() if isinstance(value, str) else bytes(value)


def u8(number):
    return struct.pack(">B", number)


def u16(number):
    return struct.pack(">H", number)


def u32(number):
    return struct.pack(">I", number)


def varint(number):
    return u8(number) if number < 128 else u8(number & 127 | 128) + varint(number >> 7)


def text(value):
    return u16(len(to_bytes(value))) + to_bytes(value)


_WRITERS = {"u8": u8, "u16": u16, "u32": u32, "varint": varint, "text": text, "binary": text,
            "pair": lambda pair: text(pair[0]) + text(pair[1])}


def one_property(name, value):
    code, kind = PROPERTIES[name]
    return u8(code) + _WRITERS[kind](value)


def property_block(version, properties):
    if version < 5:
        return b""
    if not isinstance(properties, bytes):
        parts = []
        for name, value in (properties or {}).items():
            values = list(value.items()) if isinstance(value, dict) else value
            parts += [one_property(name, each)
                      for each in (values if isinstance(values, list) else [values])]
        properties = b"".join(parts)
    return varint(len(properties)) + properties


def frame(kind, body=b"", flags=None):
    if flags is None:
        flags = 2 if kind in (PUBREL, SUBSCRIBE, UNSUBSCRIBE) else 0
    return u8(kind << 4 | flags) + varint(len(body)) + body


def connect(version, client_id="", clean=True, keepalive=0, username=None, password=None,
            will=None, properties=None, name=None, level=None, flags=None):
    """`will` is a dict of topic, payload, qos, retain and properties."""
    usual_flags = clean << 1
    payload = text(client_id)
    if will:
        usual_flags |= 4 | will.get("qos", 0) << 3 | will.get("retain", False) << 5
        payload += property_block(version, will.get("properties"))
        payload += text(will["topic"]) + text(will.get("payload", b""))
    for field, flag in ((username, 0x80), (password, 0x40)):
        if field is not None:
            usual_flags |= flag
            payload += text(field)
    header = text(name or ("MQIsdp" if version == 3 else "MQTT"))
    header += u8(version if level is None else level) + u8(usual_flags if flags is None else flags)
    return frame(CONNECT, header + u16(keepalive) + property_block(version, properties) + payload)


def connack(version, reason=0, session_present=False, properties=None):
    return frame(CONNACK, u8(session_present) + u8(reason) + property_block(version, properties))


def publish(version, topic, payload=b"", qos=0, retain=False, id=1, dup=False, properties=None):
    header = text(topic) + (u16(id) if qos else b"") + property_block(version, properties)
    return frame(PUBLISH, header + to_bytes(payload), dup << 3 | qos << 1 | retain)


def _outcome(version, reason, properties):
    if version < 5 or not (reason or properties):
        return b""
    return u8(reason) + property_block(version, properties)


def ack(version, kind, id, reason=0, properties=None):
    """PUBACK, PUBREC, PUBREL or PUBCOMP."""
    return frame(kind, u16(id) + _outcome(version, reason, properties))


def subscribe(version, id, filters, properties=None):
    """`filters` is a list of (filter, options byte)."""
    payload = b"".join(text(topic) + u8(options) for topic, options in filters)
    return frame(SUBSCRIBE, u16(id) + property_block(version, properties) + payload)


def suback(version, id, reasons):
    return frame(SUBACK, u16(id) + property_block(version, None) + bytes(reasons))


def unsubscribe(version, id, filters, properties=None):
    payload = b"".join(text(topic) for topic in filters)
    return frame(UNSUBSCRIBE, u16(id) + property_block(version, properties) + payload)


def disconnect(version, reason=0, properties=None):
    return frame(DISCONNECT, _outcome(version, reason, properties))


def _require(condition, problem):
    if not condition:
        raise Malformed(problem)


class _Reader:
    def __init__(self, data):
        self.data, self.at = data, 0

    def has_more(self):
        return self.at < len(self.data)

    def take(self, count):
        _require(self.at + count <= len(self.data), "a field runs past the end of its packet")
        self.at += count
        return self.data[self.at - count:self.at]

    def rest(self):
        return self.take(len(self.data) - self.at)

    def u8(self):
        return self.take(1)[0]

    def u16(self):
        return int.from_bytes(self.take(2), "big")

    def u32(self):
        return int.from_bytes(self.take(4), "big")

    def varint(self):
        byte = self.u8()
        if byte < 128:
            return byte
        higher = self.varint()
        _require(0 < higher < 1 << 21, "a length is too long or padded [MQTT-1.5.5-1]")
        return byte & 127 | higher << 7

    def binary(self):
        return self.take(self.u16())

    def text(self):
        value = self.binary().decode()
        _require("\0" not in value, "NUL in text [MQTT-1.5.4-2]")
        return value

    def pair(self):
        return self.text(), self.text()

    def properties(self, version):
        found = {}
        block = _Reader(self.take(self.varint()) if version == 5 else b"")
        while block.has_more():
            name, kind = _BY_CODE[block.u8()]
            value = getattr(block, kind)()
            if name in REPEATABLE:
                found.setdefault(name, []).append(value)
            else:
                _require(name not in found, f"{name} is repeated")
                found[name] = value
        return found


def _read_connect(packet, body):
    packet.name, packet.level, flags = body.text(), body.u8(), body.u8()
    packet.version, packet.clean, packet.keepalive = packet.level & 127, bool(flags & 2), body.u16()
    packet.properties, packet.client_id = body.properties(packet.version), body.text()
    packet.will = None
    if flags & 4:
        packet.will = {"properties": body.properties(packet.version), "topic": body.text(),
                       "payload": body.binary(), "qos": flags >> 3 & 3, "retain": bool(flags & 32)}
    packet.username = body.text() if flags & 0x80 else None
    packet.password = body.binary() if flags & 0x40 else None


def _read_publish(packet, body, flags, version):
    packet.dup, packet.qos, packet.retain = bool(flags & 8), flags >> 1 & 3, bool(flags & 1)
    packet.topic = body.text()
    packet.id = body.u16() if packet.qos else None
    _require(packet.id != 0, "packet identifier 0 [MQTT-2.2.1-4]")
    _require(packet.qos or not packet.dup, "DUP at QoS 0 [MQTT-3.3.1-2]")
    packet.properties, packet.payload = body.properties(version), body.rest()


def _read_list(packet, body, version):
    packet.id = body.u16()
    packet.properties = body.properties(version)
    if packet.type in (SUBACK, UNSUBACK):
        packet.reasons = list(body.rest())
        return
    packet.filters = []
    while body.has_more():
        packet.filters.append((body.text(), body.u8()) if packet.type == SUBSCRIBE else body.text())


def _read_body(packet, body, flags, version):
    _require(packet.type == PUBLISH or flags == frame(packet.type)[0] & 15, "flags [MQTT-2.1.3-1]")
    if packet.type == CONNECT:
        _read_connect(packet, body)
    elif packet.type == PUBLISH:
        _read_publish(packet, body, flags, version)
    elif packet.type == CONNACK:
        present, packet.reason = body.u8(), body.u8()
        _require(present <= 1, "reserved CONNACK flags [MQTT-3.2.2-1]")
        packet.session_present = bool(present)
        if body.has_more() or packet.reason != 1:  # "unacceptable version" is in 3.1.1's form
            packet.properties = body.properties(version)
    elif SUBSCRIBE <= packet.type <= UNSUBACK:
        _read_list(packet, body, version)
    elif packet.type not in (PINGREQ, PINGRESP):
        packet.id = body.u16() if packet.type <= PUBCOMP else None
        if version == 5 and body.has_more():
            packet.reason = body.u8()
            packet.properties = body.properties(version) if body.has_more() else {}
    _require(not body.has_more(), f"bytes left over in {packet}")


def decode(version, data):
    """The packet at the start of `data`, or None if it is not all there yet."""
    if all(byte & 128 for byte in data[1:5]) and len(data) < 5:
        return None
    header = _Reader(bytes(data[:5]))
    first, body_size = header.u8(), header.varint()
    packet = Packet(type=first >> 4, size=header.at + body_size, reason=0, properties={})
    if len(data) < packet.size:
        return None
    _read_body(packet, _Reader(bytes(data[header.at:packet.size])), first & 15, version)
    return packet
