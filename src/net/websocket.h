/* WebSocket frames (RFC 6455, 5) as a plain stream of bytes: MQTT gives their boundaries no meaning
 * [MQTT-6.0.0-2], so a payload is passed on as it arrives, and only a control frame is kept. */
#ifndef NET_WEBSOCKET_H
#define NET_WEBSOCKET_H

#include "net/layers.h"

enum {
    WEBSOCKET_HEADER_BYTES_MAX = 14,
    WEBSOCKET_CONTROL_BYTES_MAX = 125,
    WEBSOCKET_NONCE_BYTES = 16,
};

enum websocket_close_code {
    WEBSOCKET_NORMAL = 1000,
    WEBSOCKET_PROTOCOL_ERROR = 1002,
    WEBSOCKET_WRONG_DATA = 1003,
};

/* Zeroed, it awaits the first frame. */
struct websocket {
    uint64_t payload_bytes; /* of the frame that is arriving */
    uint64_t received_bytes;
    size_t unsent_bytes; /* of the MQTT packet that is leaving */
    uint8_t header[WEBSOCKET_HEADER_BYTES_MAX];
    uint8_t header_size;
    bool is_in_payload;
    bool is_in_message; /* a fragment has come, and the last has not */
    bool has_closed;
    uint8_t nonce[WEBSOCKET_NONCE_BYTES]; /* of a bridge's handshake */
    char control[WEBSOCKET_CONTROL_BYTES_MAX];
};

weir_status websocket_receive(struct layers *, char *to, size_t size, size_t *moved);
/* Sends as many of the bytes as fit one TLS record, and returns how many that was. No frame holds
 * two MQTT packets: Eclipse Paho C would not see the second until something else arrived. */
size_t websocket_send(struct layers *, span bytes);
/* Sends a close frame, unless one has gone already. */
void websocket_close(struct layers *, enum websocket_close_code);

#endif
