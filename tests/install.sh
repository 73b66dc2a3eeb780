#!/usr/bin/env bash
# Installs Sagafold as someone outside this checkout would, and uses it.
#
#   tests/install.sh [packages] [git] [features]      All three by default
#
# `git` takes what is committed. The builds are unoptimised, and share target/install.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$checkout/target/install} CARGO_PROFILE_DEV_DEBUG=false
crates=(sagafold sagafold-projections sagafold-sagas sagafold-admin sagafold-cli)
work=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; wait; rm -rf "$work"' EXIT

# Runs a command until it succeeds, for at most a minute.
until_true() {
    for _ in {1..600}; do "$@" 2>/dev/null && return; sleep 0.1; done
    echo "never true: $*" >&2
    return 1
}

# The first Rust sample of a page.
sample() { awk '/^```rust/ { inside = 1; next } inside && /^```/ { exit } inside' "$checkout/$1"; }

# A new application runs the README's saga, then follows the getting-started page.
use_library() {
    cargo new --quiet --vcs none trips
    cd trips
    cargo add --quiet sagafold "$@"
    cargo add --quiet serde tokio --features serde/derive,tokio/full
    sample README.md >src/main.rs
    cargo run --quiet | grep 'undone: credit: rejected'

    sample docs/getting-started.md >src/main.rs
    cargo build --quiet
    "$CARGO_TARGET_DIR/debug/trips" >first &
    until_true grep 'charging, attempt 1' first
    kill -9 $!
    "$CARGO_TARGET_DIR/debug/trips" >second
    grep -q 'charging, attempt 2' second
    grep 'trip-1: charged 27000 cents' second
}

# The installed program reads that store, runs a saga file, and serves the console.
use_program() {
    cargo install --quiet --debug --root .. "$@"
    local sagafold=../bin/sagafold
    $sagafold verify
    mkdir sagas
    printf 'name = "pause"\n[[step]]\nname = "rest"\nsleep = "10ms"\n' >sagas/pause.toml
    $sagafold --store other --json run sagas/pause.toml --input '{}' | grep '"completed"'
    $sagafold ui >link &
    until_true grep -q '^http://127.0.0.1' link
    curl --fail --silent --noproxy '*' "$(cut -d'#' -f1 link)" | grep -i '<title>'
    kill $!
}

packages() {
    cargo package --quiet --no-verify --allow-dirty --locked "${crates[@]/#/--package=}"
    mkdir -p "$work/packages/.cargo"
    cd "$work/packages"
    echo '[patch.crates-io]' >.cargo/config.toml
    for crate in "${crates[@]}"; do
        mkdir "$crate"
        tar -xzf "$CARGO_TARGET_DIR/package/$crate"-[0-9]*.crate -C "$crate" --strip-components 1
        [[ -s $crate/LICENSE-MIT && -s $crate/LICENSE-APACHE && -s $crate/README.md ]]
        [[ $crate == *-cli ]] || echo "$crate.path = '$PWD/$crate'" >>.cargo/config.toml
    done
    use_library --path ../sagafold
    use_program --path ../sagafold-cli
}

from_git() {
    mkdir "$work/git"
    cd "$work/git"
    local source=(--git "file://$checkout" --rev "$(git -C "$checkout" rev-parse HEAD)")
    use_library "${source[@]}"
    use_program --locked "${source[@]}" sagafold-cli
}

features() {
    local list='import json, sys
for package in json.load(sys.stdin)["packages"]:
    for feature in ["", *package["features"]] * (package["publish"] != []):
        print(package["name"], feature)'
    cargo metadata --no-deps --format-version 1 | python3 -c "$list" | while read -r crate feature; do
        echo "$crate [$feature]"
        cargo clippy --quiet --locked -p "$crate" --no-default-features --features "$feature" -- -D warnings
    done
}

(($#)) || set -- packages git features
for part; do
    echo "== $part"
    cd "$checkout"
    case $part in
    packages | features) "$part" ;;
    git) from_git ;;
    *) echo "no part is named $part" >&2 && exit 2 ;;
    esac
done
