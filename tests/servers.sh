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

SERVERS=(postgres rabbitmq)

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

# Erlang listens on every interface unless told otherwise: in epmd, for distribution, and in the
# short-lived nodes that RabbitMQ starts as it boots, which only ERL_AFLAGS reaches.
start_rabbitmq() {
    local server=/usr/lib/rabbitmq/bin/rabbitmq-server port
    [[ -x $server ]] || fail "no RabbitMQ found; run: apt-get install rabbitmq-server"
    if [[ ! -e exports ]]; then
        port=$(free_port)
        openssl rand -hex 12 >password
        cat >rabbitmq.conf <<END
listeners.tcp.1 = 127.0.0.1:$port
default_user = sagafold
default_pass = pw$(<password)
END
        cat >environment <<END
HOME=$PWD
ERL_AFLAGS=-kernel inet_dist_use_interface {127,0,0,1} -start_epmd false
ERL_EPMD_ADDRESS=127.0.0.1
ERL_EPMD_PORT=$(free_port)
RABBITMQ_NODENAME=sagafold@localhost
RABBITMQ_SERVER_START_ARGS=-sname sagafold@localhost +stbt u
RABBITMQ_CONF_ENV_FILE=$PWD/none
RABBITMQ_ADVANCED_CONFIG_FILE=$PWD/none.config
RABBITMQ_CONFIG_FILE=$PWD/rabbitmq.conf
RABBITMQ_ENABLED_PLUGINS_FILE=$PWD/plugins
RABBITMQ_MNESIA_BASE=$PWD/data
RABBITMQ_LOGS=-
RABBITMQ_LOG_BASE=$PWD
RABBITMQ_PID_FILE=$PWD/server.pid
END
        echo "export SAGAFOLD_TEST_RABBITMQ='amqp://sagafold:pw$(<password)@127.0.0.1:$port'" >exports
    fi
    if ! runs_here server.pid; then
        local environment
        mapfile -t environment <environment
        runs_here epmd.pid || { env "${environment[@]}" epmd &>epmd.log & echo $! >epmd.pid; }
        : >server.log
        env "${environment[@]}" "$server" </dev/null &>server.log &
        until grep -q "Server startup complete" server.log; do
            kill -0 $! 2>/dev/null || fail "RabbitMQ did not start; see $PWD/server.log"
            sleep 0.2
        done
    fi
    cat exports
}

# Whether the file names a live process that was started from this folder.
runs_here() {
    [[ -s $1 ]] && grep -qsxzF "HOME=$PWD" "/proc/$(<"$1")/environ"
}

stop_rabbitmq() {
    local file
    for file in server.pid epmd.pid; do
        ! runs_here $file || kill -KILL "$(<$file)"
        while runs_here $file; do sleep 0.1; done
    done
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
