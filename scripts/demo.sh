#!/usr/bin/env bash
# The main job without a broker, its logic swapped midway and rolled back. Takes the path of the wasmill binary.
set -euo pipefail

wasmill=$1
cd "$(dirname "${BASH_SOURCE[0]}")/.."
work=$(mktemp -d)
job=
trap '[[ -z $job ]] || kill "$job" 2>/dev/null; rm -rf "$work"' EXIT

show() {
  printf '\n$ wasmill %s\n' "$*"
  "$wasmill" "$@"
}

# Waits, for as long as the job lives, until this command succeeds.
await() {
  until "$@"; do
    kill -0 "$job" 2>/dev/null || { cat "$work/log" >&2 && exit 1; }
    sleep 0.05
  done
}

has_results() {
  (($(wc -l <"$work/results") >= $1))
}

sent=0
pay() {
  printf '%s\n' "$1" >&3
  await has_results $((sent += 1))
  printf '  %-38s ->  %s\n' "$1" "$(sed -n "${sent}s/,\"timestamp\":[0-9]*//p" "$work/results")"
}

for plugin in total total-v2; do
  "$wasmill" build "plugins/$plugin" --output "$work/$plugin.wasm" >/dev/null
done

echo '$ wasmill run examples/running-total/pipeline.toml --input payments=- --listen 127.0.0.1:0'
mkfifo "$work/payments"
touch "$work/results" "$work/log"
"$wasmill" run examples/running-total/pipeline.toml --input payments=- --listen 127.0.0.1:0 \
  <"$work/payments" >"$work/results" 2>"$work/log" &
job=$!
exec 3>"$work/payments"
await grep -q '^listening on ' "$work/log"
WASMILL_HOST=$(sed -n 's/^listening on //p' "$work/log")
export WASMILL_HOST

printf '\nThe plugin "total" sums the payments of each user, in a WebAssembly sandbox:\n'
pay '{"user":"ada","amount":30,"at":1000}'
pay '{"user":"bo","amount":5,"at":2000}'
pay '{"user":"ada","amount":12,"at":3000}'

show deploy totals plugins/total-v2

printf '\nThe job never stopped. Its state has a new layout, and the totals carry on:\n'
pay '{"user":"ada","amount":10,"at":4000}'
show query totals

show rollback totals

printf '\nThe old plugin is back, and nothing was lost:\n'
pay '{"user":"ada","amount":8,"at":5000}'
pay '{"user":"bo","amount":20,"at":6000}'

show history totals
exec 3>&-
wait "$job"
job=
printf '\n%s\n' "$(tail -n 1 "$work/log")"
