# shellcheck shell=bash
# Runs cargo-fuzz on the targets in tests/fuzz. Expects scripts/toolchain.sh.

# fuzz [SECONDS [TARGET...]]
fuzz() {
  local seconds=${1-600} targets=("${@:2}") folder=${root:?}/tests/fuzz work=${cache:?}/fuzz name
  [[ $seconds =~ ^[1-9][0-9]*$ ]] || misuse "fuzz takes seconds for each target, and then targets"
  use_toolchain
  [[ -x $work/bin/cargo-fuzz ]] || cargo install --quiet --debug --locked --root "$work" cargo-fuzz@0.13.2
  ((${#targets[@]})) || targets=("$folder"/targets/*.rs)
  for name in "${targets[@]}"; do
    name=$(basename "$name" .rs)
    mkdir -p "$work/corpus/$name"
    # As it ships, with no overflow checks. There is no unsafe code in these crates for a sanitizer to watch.
    PATH=$work/bin:$PATH cargo fuzz run --release --sanitizer none --fuzz-dir "$folder" --target-dir "$work/target" \
      "$name" "$work/corpus/$name" "$folder/seeds" "$root/examples" -- -max_total_time="$seconds" -max_len=4096 -timeout=20
  done
}
