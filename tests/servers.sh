#!/usr/bin/env bash
# Throwaway servers on loopback, for the tests that are ignored without them.
#
#   eval "$(tests/servers.sh start)"    # every server, or only those named: start postgres
#   cargo test --workspace --all-features -- --include-ignored
#   tests/servers.sh stop
#
# `start` prints the variables that the tests read. `restart` crashes a server and brings it back
# with its data and port. `stop` deletes the data. SAGAFOLD_SERVERS names the folder that holds it,
# so a test can have a server of its own.
#
# To add a server, list it in SERVERS and write start_NAME and stop_NAME. Each runs in the server's
# own folder, and prints nothing but `export` lines.
set -euo pipefail

SERVERS=(postgres)

checkout=$(cd "$(dirname "$0")/.." && pwd | cksum | cut -d' ' -f1)
home=$(realpath -m "${SAGAFOLD_SERVERS:-${TMPDIR:-/tmp}/sagafold-servers-$UID-$checkout}")

fail() {
    echo "servers.sh: $*" >&2
    exit 1
}

# Below the range that the kernel gives to clients, so that none takes it during a restart.
free_port() {
    local port
    while port=$((20000 + RANDOM % 12000)); do
        grep -qs ":$(printf %04X "$port") " /proc/net/tcp /proc/net/tcp6 || break
    done
    echo "$port"
}

# Runs a command as the given account when we are root, whom servers refuse to run as.
as() {
    if ((UID == 0)); then runuser -u "$1" -- "${@:2}"; else "${@:2}"; fi
}

# Writes ca.crt, and server.crt and server.key for localhost.
make_certificates() {
    local new=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30)
    "${new[@]}" -subj "/CN=Sagafold test CA" -keyout ca.key -out ca.crt
    "${new[@]}" -subj /CN=localhost -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key \
        -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost,IP:127.0.0.1
} 2>openssl.log

postgres_tool() {
    local bin
    bin=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -1)
    [[ -x $bin/initdb ]] || fail "no PostgreSQL server found; run: apt-get install postgresql"
    as postgres "$bin/$1" "${@:2}" >>tools.log
}

start_postgres() {
    if [[ ! -e exports ]]; then
        local port
        port=$(free_port)
        openssl rand -hex 12 >password
        make_certificates
        ((UID != 0)) || chown -R postgres .
        postgres_tool initdb -D data -U sagafold --pwfile password -A scram-sha-256 \
            -E UTF8 --no-locale --no-sync
        cat >>data/postgresql.conf <<END
listen_addresses = '127.0.0.1'
port = $port
unix_socket_directories = ''
max_connections = 300
ssl = on
ssl_cert_file = '$PWD/server.crt'
ssl_key_file = '$PWD/server.key'
END
        cat >exports <<END
export SAGAFOLD_TEST_POSTGRES='postgres://sagafold:$(<password)@127.0.0.1:$port/postgres'
export SAGAFOLD_TEST_POSTGRES_CA='$PWD/ca.crt'
END
    fi
    postgres_tool pg_ctl -D data status || postgres_tool pg_ctl -D data -l server.log -w start
    cat exports
}

stop_postgres() {
    if [[ -e data/postmaster.pid ]] && postgres_tool pg_ctl -D data status; then
        postgres_tool pg_ctl -D data -m immediate -w stop
    fi
}

verb=${1:-}
[[ $verb =~ ^(start|restart|stop)$ ]] || fail "usage: servers.sh start|restart|stop [${SERVERS[*]}]"
shift
(($#)) || set -- "${SERVERS[@]}"
for server; do
    [[ " ${SERVERS[*]} " == *" $server "* ]] || fail "no server $server; there are: ${SERVERS[*]}"
    mkdir -p "$home/$server"
    [[ -O $home ]] || fail "$home is someone else's; set SAGAFOLD_SERVERS to another folder"
    chmod go+x "$home"
    cd "$home/$server"
    [[ $verb == start ]] || "stop_$server"
    if [[ $verb == stop ]]; then rm -rf "${home:?}/$server"; else "start_$server"; fi
done
[[ $verb != stop ]] || rmdir --ignore-fail-on-non-empty "$home"
