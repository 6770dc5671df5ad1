# Builds a cluster out of network namespaces. It is sourced in a network and a mount namespace of
# its own, so all of it ends with the test. That outer namespace is the switch.
# shellcheck shell=bash

PATH=$PATH:/usr/sbin

# on HOST COMMAND...
on() { nsenter --net="/run/netns/$1" "${@:2}"; }

# hosts COUNT: makes the hosts 1 to COUNT.
hosts() {
    HOSTS=$(seq "$1")
    mount -t tmpfs none /run
    ip netns attach switch $$
    for host in $HOSTS; do
        ip netns add "$host"
        on "$host" ip link set lo up
    done
}

# cable NAME ADDRESS...: gives every host an interface, whose far end is NAME-HOST on the switch.
# In an address, @ stands for the host's number.
cable() {
    for host in $HOSTS; do
        ip link add "$1-$host" up type veth peer name "$1" netns "$host"
        for address in "${@:2}"; do
            [[ $address == *:* ]] && at_once=nodad || at_once=
            echo "address add ${address//@/$host} dev $1 $at_once"
        done | on "$host" ip -batch -
        on "$host" ip link set "$1" up
        await "$host" "$1"
    done
}

# await HOST INTERFACE: the kernel reports a carrier some time after the link is set up.
await() { until [[ $(on "$1" ip link show "$2") == *"state UP"* ]]; do sleep 0.01; done; }

# network NAME ADDRESS...: a cable that joins all the hosts.
network() {
    cable "$@"
    ip link add "$1" up type bridge mcast_snooping 0
    for host in $HOSTS; do ip link set "$1-$host" master "$1"; done
    for host in $HOSTS; do
        until [[ $(bridge link show dev "$1-$host") == *forwarding* ]]; do sleep 0.01; done
    done
}

# black_hole NAME ADDRESS...: it looks like a network, and drops every packet without a word.
black_hole() {
    cable "$@"
    for host in $HOSTS; do on "$host" ip link set "$1" arp off; done
}

# container_bridge: the same private address on every host, as Docker makes.
container_bridge() {
    cable container
    for host in $HOSTS; do
        on "$host" ip -batch - <<<"link add docker0 up type bridge
            link set container master docker0
            address add 172.17.0.1/16 dev docker0"
        await "$host" docker0
    done
}

# mirror NAME: each host has an address that, from any other host, leads back to that other host.
mirror() {
    cable "$1" 172.18.0.@/32
    for host in $HOSTS; do on "$host" ip route add local 172.18.0.0/16 dev lo; done
}

# routed NAME: each host has a subnet of its own, and the switch routes between them.
routed() {
    cable "$1" 10.9.@.2/24
    echo 1 >/proc/sys/net/ipv4/ip_forward
    for host in $HOSTS; do
        ip address add "10.9.$host.1/24" dev "$1-$host"
        on "$host" ip route add 10.9.0.0/16 via "10.9.$host.1"
    done
}

# Everything that leads a transport astray. It comes first in each host's list of interfaces.
misleading() {
    container_bridge
    black_hole vpn 192.168.50.@/24
    mirror nat
}

# received HOST: prints "received INTERFACE BYTES" for each of the host's interfaces.
received() { on "$1" awk -F '[: ]+' 'NR > 2 { sub(/^ +/, ""); print "received", $1, $2 }' /proc/net/dev; }
