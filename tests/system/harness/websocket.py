"""The client's side of RFC 6455, as much of a socket as Client needs."""
import base64
import os

from . import codec

CONTINUATION, TEXT, BINARY, CLOSE, PING, PONG = 0, 1, 2, 8, 9, 10


class WebSocket:
    """Asks for the upgrade on a connected socket; `response` is the head of the answer."""

    def __init__(self, stream, fields=None):
        self.stream, self._reader = stream, stream.makefile("rb")
        fields = {"Host": "127.0.0.1:%d" % stream.getpeername()[1], "Upgrade": "websocket",
                  "Connection": "Upgrade", "Sec-WebSocket-Version": "13",
                  "Sec-WebSocket-Key": base64.b64encode(os.urandom(16)).decode(),
                  "Sec-WebSocket-Protocol": "mqtt", **(fields or {})}
        lines = ["GET /mqtt HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items())]
        stream.sendall("\r\n".join([*lines, "", ""]).encode())
        self.response = ""
        while (line := self._reader.readline().decode()).strip():
            self.response += line
        self.status = int(self.response.split()[1])

    def send_frame(self, opcode, payload, is_final=True):
        size = len(payload)
        length = (codec.u8(0x80 | size) if size < 126 else
                  b"\xfe" + codec.u16(size) if size < 65536 else b"\xff" + size.to_bytes(8, "big"))
        mask = os.urandom(4)
        masked = int.from_bytes(payload, "big") ^ int.from_bytes((mask * size)[:size], "big")
        self.stream.sendall(codec.u8(is_final << 7 | opcode) + length + mask +
                            masked.to_bytes(size, "big"))

    def receive_frame(self):
        first, size = self._reader.read(2) or (CLOSE, 0)
        assert size < 128, "a server's frame is masked"
        if size >= 126:
            size = int.from_bytes(self._reader.read(2 if size == 126 else 8), "big")
        return first & 15, self._reader.read(size)

    def sendall(self, data):
        self.send_frame(BINARY, data)

    def recv(self, _size):
        opcode, payload = self.receive_frame()
        assert opcode in (BINARY, CLOSE), f"a frame with opcode {opcode}"
        return payload if opcode == BINARY else b""

    def settimeout(self, seconds):
        self.stream.settimeout(seconds)

    def close(self):
        self._reader.close()
        self.stream.close()
