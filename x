#!/usr/bin/env bash
# Builds, tests and runs Wasmill from a checkout. What it needs, it fetches into the user's cache.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=scripts/toolchain.sh
source "$root/scripts/toolchain.sh"
# shellcheck source=scripts/broker.sh
source "$root/scripts/broker.sh"
# shellcheck source=scripts/console.sh
source "$root/scripts/console.sh"
# shellcheck source=scripts/dist.sh
source "$root/scripts/dist.sh"
# shellcheck source=scripts/fuzz.sh
source "$root/scripts/fuzz.sh"
# shellcheck source=scripts/guests.sh
source "$root/scripts/guests.sh"
# shellcheck source=scripts/oracle.sh
source "$root/scripts/oracle.sh"
# shellcheck source=scripts/reference.sh
source "$root/scripts/reference.sh"
# shellcheck source=scripts/simulate.sh
source "$root/scripts/simulate.sh"

usage() {
  cat <<'TEXT'
usage: ./x COMMAND

  demo [--console]               run the main job without a broker, and swap its logic midway;
                                 with --console, do that and crash it yourself, in a browser
  test [--long] [FILTER]         lint and run all tests; with a filter, only the tests that match;
                                 --long gives the slowest tests their full size
  lint                           run only the linters
  wasmill ARGS...                build the release binary if it is stale, and run it
  dist [FOLDER]                  make a release archive that needs no Rust, conda or RocksDB (default: dist)
  reference [FOLDER]             generate the four SDKs' references (default: dist/reference)
  kafka [--port N] [--data DIR]  run a Kafka broker on loopback (default port 9092), throwaway unless DIR is given;
                                 it also takes DIR/extra.properties, DIR/classes and DIR/krb5.conf;
                                 --nodes 3 runs a cluster on the ports from N, and --node ID only that node of it;
                                 --release 3.9 runs that Kafka in place of 4.2
  faults [COUNT]                 run three hosts on three brokers that fail (default 200 times)
  simulate [SEEDS] [--planted]   run the cluster simulation (default 10000 seeds), or see it find planted bugs
  oracle [SEEDS] [FLAGS...]      compare random pipelines' results with SQLite's (default 300 seeds);
                                 --savepoints rewinds, moves or grows each, and --help lists the other flags
  fuzz [SECONDS [TARGET...]]     fuzz the parsers (default: each for 600 s)
  bench [NAME] [--json FILE]     run a benchmark: boundary (the default), peer, peer-quick, peer-flink, scaling, sql, lookups, swap, edits, rebalance, recovery or queries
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
  cargo clippy --locked "${plugins[@]}" --workspace --target "$wasm_target" -- --deny warnings
  need shellcheck shellcheck
  (cd "$root" && shellcheck --external-sources x .ci/run scripts/*.sh)
  lint_guests
  check_planted_bugs_apply
  python3 -B "$root/tests/imports.py"
  # Last, because it locks the folder that the tests start from.
  host_cargo clippy --workspace --all-targets -- --deny warnings
}

use_test_tools() {
  use_guest_toolchains
  use_console_tools
  use_s3_server
  need krb5kdc krb5-kdc kadmin.local krb5-admin-server kinit krb5-user
  fetch_jars broker
  fetch_jars old-broker
  fetch_jars registry
  export WASMILL_REGISTRY_ARCHIVES=$jars
  fetch_jars oracle
  export WASMILL_ORACLE_JARS=$jars
}

build_tests() {
  host_cargo test --workspace --no-run
}

all_tests() {
  host_cargo test --workspace -- --skip kafka::brokers::
  # Their clusters would starve any test beside them.
  host_cargo test --workspace --test product -- kafka::brokers::
}

lint_in_spare_time() {
  renice -n 19 -p "$BASHPID" >/dev/null
  lint
  say "the linters have passed"
}

# Unlike `&`, a pipe waits for both, fails if either does, and lets Ctrl-C reach both.
side_by_side() {
  # shellcheck disable=SC2260
  "$1" >&2 | "$2"
}

run_tests() {
  if [[ ${1-} == --long ]]; then
    export WASMILL_TEST_LONG=1
    shift
  fi
  use_toolchain
  (($#)) || side_by_side use_test_tools build_tests
  use_test_tools
  # Most tests wait for a broker much of the time.
  export RUST_TEST_THREADS=${RUST_TEST_THREADS:-$(($(getconf _NPROCESSORS_ONLN) + 2))}
  if (($#)); then
    host_cargo test --workspace -- "$@"
  else
    side_by_side lint_in_spare_time all_tests
  fi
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
  if [[ $name == peer-quick ]]; then
    name=peer
    export WASMILL_BENCH_CASE=quick
  elif [[ $name == peer-flink ]]; then
    name=peer
    fetch_jars flink
    export WASMILL_FLINK_JARS=$jars
  fi
  [[ -e $root/tests/benches/$name/main.rs ]] || misuse "there is no benchmark \`$name\`"
  use_toolchain
  fetch_jars broker
  fetch_jars oracle
  export WASMILL_ORACLE_JARS=$jars
  host_cargo bench --package wasmill --bench "$name"
}

run_kafka() {
  local port=9092 folder='' nodes=1 node='' release=4.2
  while (($#)); do
    case $1 in
      --port) port=${2-} ;;
      --data) folder=${2-} ;;
      --nodes) nodes=${2-} ;;
      --node) node=${2-} ;;
      --release) release=${2-} ;;
      *) misuse "kafka takes only --port N, --data DIR, --nodes COUNT, --node ID and --release VERSION" ;;
    esac
    shift 2 || misuse "$1 needs a value"
  done
  [[ $nodes =~ ^[1-9]$ ]] || misuse "--nodes takes a number from 1 to 9"
  [[ $port =~ ^[1-9][0-9]{0,4}$ && $((port + nodes)) -le 65536 ]] || misuse "--port takes a number from 1 to 65535"
  [[ -z $node || ($node =~ ^[1-$nodes]$ && $folder) ]] || misuse "--node takes a number from 1 to $nodes, and needs --data"
  case $release in
    4.2) run_broker "$port" "$folder" "$nodes" broker "$node" ;;
    3.9) run_broker "$port" "$folder" "$nodes" old-broker "$node" ;;
    *) misuse "--release takes 4.2 or 3.9" ;;
  esac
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
    [[ $# == 0 || $1 == --console ]] || misuse "demo takes only --console, and after that --listen ADDR"
    build_release
    (($# == 0)) || exec "$target/release/wasmill" lab "$root"/plugins/{total,total-v2} "${@:2}"
    exec "$root/scripts/demo.sh" "$target/release/wasmill"
    ;;
  test) run_tests "$@" ;;
  lint)
    use_toolchain
    use_guest_toolchains
    lint
    ;;
  wasmill)
    build_release
    exec "$target/release/wasmill" "$@"
    ;;
  dist)
    build_release
    make_archive "$target/release/wasmill" "${1:-$root/dist}"
    ;;
  reference) make_reference "${1:-$root/dist/reference}" ;;
  kafka) run_kafka "$@" ;;
  faults)
    [[ ${1-200} =~ ^[1-9][0-9]*$ ]] || misuse "faults takes a number"
    WASMILL_TEST_FAULTS=${1-200} run_tests brokers::faults --nocapture
    ;;
  fuzz) fuzz "$@" ;;
  oracle) oracle "$@" ;;
  simulate) simulate "$@" ;;
  bench) run_benchmark "$@" ;;
  help | -h | --help) usage ;;
  '') misuse "give a command" ;;
  *) misuse "there is no command \`$command\`" ;;
esac
