# shellcheck shell=bash
# Runs the batch oracle at length. Expects the other scripts, and `build_release`.

oracle() {
  local address=${WASMILL_TEST_BROKER-} port
  use_toolchain
  use_guest_toolchains
  [[ " $* " == *" --wasmill"[\ =]* || " $* " == *" --help "* ]] || build_release
  if [[ -z $address ]]; then
    fetch_jars broker
    port=$(unused_port)
    run_broker "$port" &
    keeper=$!
    trap 'kill "$keeper" 2>/dev/null; wait' EXIT
    until is_listening "$port"; do
      kill -0 "$keeper" 2>/dev/null || exit 1
      sleep 0.1
    done
    address=127.0.0.1:$port
  fi
  python3 -B "${root:?}/tests/batch" --wasmill "${target:?}/release/wasmill" --broker "$address" "$@"
}
