"""How each contender is built into the cache, and run from there."""

import contextlib
import json
import os
import shlex
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parent.parent
# Not under /tmp, which is often memory: the stores go here too.
CACHE = Path(os.environ.get("PEER_CACHE", Path.home() / ".cache/sagafold-peers")).resolve()
BIN = CACHE / "bin"

RESTATE = "@restatedev/restate-server-linux-x64", "1.8.1"
DBOS = "@dbos-inc/dbos-sdk", "5.3.0"


def output(*command, **environment):
    """What a command prints. It must succeed."""
    run = subprocess.run(
        list(map(str, command)), env=os.environ | environment, stdout=subprocess.PIPE, text=True
    )
    if run.returncode != 0:
        raise SystemExit(f"compare: {command[0]} failed")
    return run.stdout


def report(*command, **environment):
    return json.loads(output(*command, **environment).splitlines()[-1])


def cargo(target, root, *arguments, **environment):
    """Builds one executable, and copies it into the cache."""
    options = "--manifest-path", root / "Cargo.toml", "--message-format=json-render-diagnostics"
    messages = map(json.loads, output("cargo", *arguments, *options, **environment).splitlines())
    built = [it for it in messages if it.get("executable") and it["target"]["name"] == target]
    BIN.mkdir(parents=True, exist_ok=True)
    shutil.copy(built[-1]["executable"], BIN / target)


def build_bench(package, name):
    cargo(name, CHECKOUT, "bench", "--no-run", "-p", package, "--bench", name)


def build_harness(name):
    cargo(name, HERE, "build", "--release", "-p", name, CARGO_TARGET_DIR=str(CACHE / "target"))


def installed(folder, package):
    return CACHE / folder / "node_modules" / package[0]


def install(folder, package):
    manifest = installed(folder, package) / "package.json"
    if not manifest.exists() or json.loads(manifest.read_text())["version"] != package[1]:
        silent = "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"
        output("npm", "install", *silent, "--prefix", CACHE / folder, "@".join(package))


def build_restate():
    install("restate", RESTATE)
    build_harness("peer-restate")


BUILDS = {
    "four_step": lambda: build_bench("sagafold-load", "four_step"),
    "serve": lambda: build_bench("sagafold-cli", "serve"),
    "steno": lambda: build_harness("peer-steno"),
    "restate": build_restate,
    "dbos": lambda: install("dbos", DBOS),
}


class Postgres:
    """One throwaway server on loopback, in which each run gets a database of its own."""

    def __init__(self, cleanup):
        self.cleanup = cleanup
        self.server = None

    def servers(self, verb):
        script = CHECKOUT / "tests/servers.sh"
        return output(script, verb, "postgres", SAGAFOLD_SERVERS=str(CACHE / "servers"))

    def sql(self, statement):
        output("psql", "--no-psqlrc", f"{self.server}/postgres", "--command", statement)

    def start(self):
        self.cleanup.callback(self.servers, "stop")
        exports = dict(it.split("=", 1) for it in shlex.split(self.servers("start")) if "=" in it)
        self.server = exports["SAGAFOLD_TEST_POSTGRES"].removesuffix("/postgres")
        for setting in "shared_buffers = '512MB'", "max_wal_size = '4GB'", "ssl = off":
            self.sql(f"ALTER SYSTEM SET {setting}")
        self.servers("restart")

    @contextlib.contextmanager
    def database(self):
        if not self.server:
            self.start()
        self.sql("CREATE DATABASE run")
        yield f"{self.server}/run?sslmode=disable"
        self.sql("DROP DATABASE run WITH (FORCE)")


class Run:
    """One run's settings. A method named in CONTENDERS makes the run, and gives its figures."""

    def __init__(self, callers, seconds, folder, postgres):
        self.load, self.folder, self.postgres = (callers, seconds), folder, postgres

    def four_step(self, store, *options):
        return report(BIN / "four_step", *self.load, "--store", store, *options)

    def embedded(self):
        return self.four_step(self.folder / "store")

    def with_views(self):
        return self.four_step(self.folder / "store", "--views")

    def in_memory(self):
        return self.four_step("memory")

    def on_postgres(self):
        with self.postgres.database() as url:
            return self.four_step(url)

    def served(self):
        return report(BIN / "serve", *self.load, "--store", self.folder / "store")

    def steno(self):
        return report(BIN / "peer-steno", *self.load, "growing", self.folder / "log")

    def steno_zeroed(self):
        return report(BIN / "peer-steno", *self.load, "zeroed", self.folder / "log")

    def steno_in_memory(self):
        return report(BIN / "peer-steno", *self.load, "memory")

    def restate(self):
        server = installed("restate", RESTATE) / "bin/restate-server"
        return report(HERE / "restate/run", server, BIN / "peer-restate", self.folder, *self.load)

    def dbos(self):
        modules = str(CACHE / "dbos/node_modules")
        node = "node", "--no-deprecation", HERE / "dbos/main.js"
        with self.postgres.database() as url:
            return report(*node, *self.load, url, NODE_PATH=modules)

    def bare_syncs(self):
        """Five appends of a saga's size, over zeros that are already on disk."""
        sagas, append, latencies = 1000, b"x" * 180, []
        with open(self.folder / "log", "wb", buffering=0) as file:
            while file.tell() < sagas * 5 * len(append):
                file.write(bytes(4096))
            os.fsync(file.fileno())
            file.seek(0)
            for _ in range(sagas):
                began = time.perf_counter()
                for _ in range(5):
                    file.write(append)
                    os.fdatasync(file.fileno())
                latencies.append(time.perf_counter() - began)
        return {"p50_ms": statistics.median(latencies) * 1e3}


# A contender's name, how to run it, and what must be built for that.
CONTENDERS = {
    "Sagafold": (Run.embedded, "four_step"),
    "Sagafold with views": (Run.with_views, "four_step"),
    "Sagafold in memory": (Run.in_memory, "four_step"),
    "Sagafold on PostgreSQL": (Run.on_postgres, "four_step"),
    "sagafold serve": (Run.served, "serve"),
    "steno": (Run.steno, "steno"),
    "steno, file zeroed ahead": (Run.steno_zeroed, "steno"),
    "steno in memory": (Run.steno_in_memory, "steno"),
    "Restate": (Run.restate, "restate"),
    "DBOS": (Run.dbos, "dbos"),
    "five bare syncs": (Run.bare_syncs, None),
}


def build(names):
    needed = {CONTENDERS[name][1] for name in names}
    for name, make in BUILDS.items():
        if name in needed:
            make()


def run(name, callers, seconds, postgres):
    with tempfile.TemporaryDirectory(prefix="run-", dir=CACHE) as folder:
        # Whatever the run before left unwritten would slow this one's syncs.
        output("sync", "--file-system", folder)
        return CONTENDERS[name][0](Run(callers, seconds, Path(folder), postgres))
