#!/usr/bin/env bash
# Times the audit commands, each as a whole process, on an embedded store that it only reads.
#
#   cargo bench -p sagafold-load --bench four_step -- 1024 600 --store million --sagas 1000000
#   cargo build --release -p sagafold-cli
#   tests/load/benches/audit.sh million
#
# It needs GNU time, and room in TMPDIR for an export and a copy.
set -euo pipefail

store=${1:?name a store}
sagafold=$(dirname "$0")/../../../target/release/sagafold
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# measure NAME OUTPUT STORE COMMAND...
measure() {
    command time -f "$(printf %-18s "$1") %e s  %M kB" "$sagafold" --store "${@:3}" >"$2"
}

measure verify "$scratch/verdict" "$store" verify
cat "$scratch/verdict"
measure seal "$scratch/seal" "$store" seal
measure 'verify --seal' /dev/null "$store" verify --seal "$scratch/seal"
measure stats /dev/null "$store" stats
measure backup /dev/null "$store" backup "$scratch/copy"
rm -r "$scratch/copy"
measure export "$scratch/log.jsonl" "$store" export

id=$(tail -n 1 "$scratch/log.jsonl" | cut -d '"' -f 4)
measure show /dev/null "$store" show "${id#saga-}"
measure 'show, of an export' /dev/null "$scratch/log.jsonl" show "${id#saga-}"
measure import /dev/null "$scratch/copy" import "$scratch/log.jsonl"
