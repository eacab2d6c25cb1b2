# shellcheck shell=bash
# Runs the cluster simulation at length, on the code as it is or with a bug planted in a copy.

# run_simulation CHECKOUT TARGET SEEDS
run_simulation() {
  WASMILL_SIMULATION_SEEDS=$3 cargo test --quiet --locked --manifest-path "$1/Cargo.toml" --target-dir "$2" \
    --profile simulation --package wasmill-runtime --test simulation committed_output
}

check_planted_bugs_apply() {
  need git git
  local patch
  for patch in "${root:?}"/tests/planted/*.patch; do
    git -C "$root" apply --check "$patch"
  done
}

find_planted_bugs() {
  local copy=${cache:?}/planted patch found missed=0
  rm -rf "$copy"
  mkdir -p "$copy"
  cp -R "$root"/{Cargo.toml,Cargo.lock,host,guest-sdk,tests} "$copy"
  git -C "$copy" init --quiet
  for patch in "$root"/tests/planted/*.patch; do
    git -C "$copy" apply "$patch"
    found=$(run_simulation "$copy" "$cache/planted-target" "$1" 2>&1 | grep -o 'seed [0-9]* fails' || true)
    echo "$(basename "$patch" .patch): ${found:-not found, or it does not compile}"
    [[ $found ]] || missed=1
    git -C "$copy" apply --reverse "$patch"
  done
  return "$missed"
}

simulate() {
  local seeds=10000 is_planted='' argument
  for argument; do
    if [[ $argument == --planted ]]; then
      is_planted=yes
    elif [[ $argument =~ ^([0-9]+\.\.)?[0-9]+$ ]]; then
      seeds=$argument
    else
      misuse "simulate takes a count of seeds or a range such as 71..72, and --planted"
    fi
  done
  use_toolchain
  if [[ $is_planted ]]; then
    find_planted_bugs "$seeds"
  else
    run_simulation "$root" "${target:?}" "$seeds"
  fi
}
