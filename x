#!/usr/bin/env bash
# Builds, tests and runs Wasmill from a checkout. What it needs, it fetches into the user's cache.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=scripts/toolchain.sh
source "$root/scripts/toolchain.sh"
# shellcheck source=scripts/broker.sh
source "$root/scripts/broker.sh"

usage() {
  cat <<'TEXT'
usage: ./x COMMAND

  demo                           run the main job without a broker, and swap its logic midway
  test [FILTER]                  lint and run all tests; with a filter, only the tests that match
  wasmill ARGS...                build the release binary if it is stale, and run it
  kafka [--port N]               run a throwaway Kafka broker on loopback (default port 9092)
  bench [NAME] [--json FILE]     run a benchmark: boundary (the default), scaling or swap
TEXT
}

build_release() {
  use_toolchain
  [[ -x $target/release/wasmill ]] || say "building Wasmill; the first build takes some minutes"
  host_cargo build --quiet --release --package wasmill >&2
}

lint() {
  local plugins=(--manifest-path "$root/plugins/Cargo.toml")
  cargo fmt --all --check --manifest-path "$root/Cargo.toml"
  cargo fmt --all --check "${plugins[@]}"
  host_cargo clippy --workspace --all-targets -- --deny warnings
  cargo clippy --locked "${plugins[@]}" --workspace --target "$wasm_target" -- --deny warnings
  need shellcheck shellcheck
  (cd "$root" && shellcheck --external-sources x .ci/run scripts/*.sh)
}

run_tests() {
  use_toolchain
  fetch_jars broker
  fetch_jars oracle
  export WASMILL_ORACLE_JARS=$jars
  (($#)) || lint
  host_cargo test --workspace -- "$@"
}

run_benchmark() {
  local name=boundary
  while (($#)); do
    case $1 in
      --json)
        [[ ${2-} ]] || misuse "--json needs a file"
        [[ $2 == /* ]] && WASMILL_BENCH_JSON=$2 || WASMILL_BENCH_JSON=$PWD/$2
        export WASMILL_BENCH_JSON
        shift
        ;;
      *) name=$1 ;;
    esac
    shift
  done
  [[ -e $root/tests/benches/$name/main.rs ]] || misuse "there is no benchmark \`$name\`"
  use_toolchain
  fetch_jars broker
  host_cargo bench --package wasmill --bench "$name"
}

misuse() {
  say "$1"
  usage >&2
  exit 2
}

command=${1-}
shift || true
case $command in
  demo)
    build_release
    exec "$root/scripts/demo.sh" "$target/release/wasmill"
    ;;
  test) run_tests "$@" ;;
  wasmill)
    build_release
    exec "$target/release/wasmill" "$@"
    ;;
  kafka)
    if (($#)) && ! [[ $# == 2 && $1 == --port && $2 =~ ^[1-9][0-9]{0,4}$ && $2 -lt 65536 ]]; then
      misuse "kafka takes only --port N"
    fi
    run_broker "${2:-9092}"
    ;;
  bench) run_benchmark "$@" ;;
  help | -h | --help) usage ;;
  '') misuse "give a command" ;;
  *) misuse "there is no command \`$command\`" ;;
esac
