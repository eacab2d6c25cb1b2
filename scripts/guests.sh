# shellcheck shell=bash
# The toolchains, linters and test tools for Python, JavaScript and Go. Expects scripts/toolchain.sh.

python_packages=(componentize-py==0.25.1 check-jsonschema==0.40.0 mypy==2.5.0 ruff==0.17.8
  'confluent-kafka[avro,json,protobuf]==2.16.2' botocore==1.45.11 grpcio-tools==1.86.0 schemathesis==4.32.5)
node_packages=(@bytecodealliance/jco@1.42.0 typescript@5.9.3 eslint@9.39.5 @eslint/js@9.39.5 typescript-eslint@8.77.0
  playwright-core@1.66.1 axe-core@4.14.1)

# Plugins need Go 1.24, which has `go:wasmexport`.
use_go() {
  if [[ $(go env GOVERSION 2>/dev/null) =~ ^go1\.([0-9]+) ]] && ((BASH_REMATCH[1] >= 24)); then
    return
  fi
  command -v micromamba >/dev/null || give_up golang-go
  conda_environment "${cache:?}/go" 'go-nocgo>=1.24'
  export PATH=$cache/go/bin:$PATH
}

lint_go() {
  local file unformatted
  unformatted=$(gofmt -l guest-sdk/go host/wasmill/templates/go plugins/total-go tests/guests/*-go)
  [[ -z $unformatted ]] || { say "gofmt would change $unformatted" && return 1; }
  for file in guest-sdk/go plugins/total-go tests/guests/*-go; do
    GOOS=wasip1 GOARCH=wasm go vet -C "$file"
  done
  go vet -C guest-sdk/go
}

use_guest_toolchains() {
  local python=${cache:?}/python node=$cache/node
  need python3 python3-venv npm npm
  if [[ $(cat "$python/.packages" 2>/dev/null) != "${python_packages[*]}" ]]; then
    say "fetching ${python_packages[*]}"
    python3 -m venv --clear "$python"
    "$python/bin/pip" install --quiet "${python_packages[@]}" >&2
    echo "${python_packages[*]}" >"$python/.packages"
  fi
  if [[ $(cat "$node/.packages" 2>/dev/null) != "${node_packages[*]}" ]]; then
    say "fetching ${node_packages[*]}"
    rm -rf "$node"
    mkdir -p "$node"
    npm install --prefix "$node" --silent --no-audit --no-fund "${node_packages[@]}" >&2
    echo "${node_packages[*]}" >"$node/.packages"
  fi
  use_go
  export PATH=$python/bin:$node/node_modules/.bin:$PATH NODE_PATH=$node/node_modules
}

lint_guests() (
  cd "${root:?}" || return
  local file
  ruff check --quiet --no-cache .
  ruff format --quiet --check --no-cache .
  for file in guest-sdk/python/wasmill host/wasmill/templates/python plugins/total-python tests/batch tests/imports.py; do
    MYPYPATH=guest-sdk/python mypy --strict --no-error-summary --cache-dir "$cache/mypy" "$file"
  done
  tsc --project tsconfig.json
  tsc --project host/server/console
  eslint .
  lint_go
)
