# shellcheck shell=bash
# Each SDK's reference, by its language's usual tool. Expects scripts/toolchain.sh and scripts/guests.sh.

# make_reference FOLDER
make_reference() {
  local out=$1 tools=${cache:?}/reference sdks=${root:?}/guest-sdk
  use_toolchain
  use_guest_toolchains
  mkdir -p "$out"/{rust,go}
  python3 -m pip install --quiet --upgrade --target "$tools/python" pdoc==16.0.0 >&2
  npm install --prefix "$tools/node" --silent --no-audit --no-fund typedoc@0.28.20 typescript@5.9.3 >&2

  cargo doc --quiet --locked --no-deps --manifest-path "$root/plugins/Cargo.toml" --package wasmill-sdk --target-dir "$tools/rust"
  cp -r "$tools/rust/doc/." "$out/rust"
  (cd "$sdks/go" && go doc -all .) >"$out/go/wasmill.txt"
  PYTHONPATH=$tools/python:$sdks/python python3 -B -m pdoc --output-directory "$out/python" wasmill
  "$tools/node/node_modules/.bin/typedoc" --tsconfig "$root/tsconfig.json" --name wasmill --readme none --disableSources \
    --logLevel Error --out "$out/js" "$sdks/js/src/index.ts"
  printf '%s\n' "$out"/{rust/wasmill_sdk/index.html,go/wasmill.txt,python/index.html,js/index.html}
}
