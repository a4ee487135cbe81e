#!/bin/sh
# Runs node N (0, 1 or 2) of a nats-server JetStream cluster on loopback, in the foreground.
set -eu

[ $# -eq 6 ] || { echo "usage: $0 DIR N MQTT_PORT ROUTE_PORT0 ROUTE_PORT1 ROUTE_PORT2" >&2; exit 2; }
folder=$1 node=$2 mqtt_port=$3
shift 3
routes="nats://127.0.0.1:$1, nats://127.0.0.1:$2, nats://127.0.0.1:$3"
shift "$node"

cat > "$folder/nats.conf" <<END
server_name: node$node
host: 127.0.0.1
port: -1
jetstream { store_dir: "$folder", max_memory_store: 64MB, max_file_store: 256MB }
cluster { name: upstream, listen: "127.0.0.1:$1", routes: [$routes] }
mqtt { listen: "127.0.0.1:$mqtt_port", ack_wait: "2s" }
END
PATH=$PATH:/usr/sbin
exec nats-server -c "$folder/nats.conf"
