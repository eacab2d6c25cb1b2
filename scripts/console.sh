# shellcheck shell=bash
# What checks the console and the metrics. Only the system's packages have them. Expects scripts/toolchain.sh.

# Out of its package, since installing that would start a server.
unpack_promtool() (
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  cd "$work" || return
  apt-get download -qq prometheus 2>/dev/null || return 0
  dpkg-deb --extract prometheus*.deb .
  [[ ! -e usr/bin/promtool ]] || install -D usr/bin/promtool "$1"
)

use_console_tools() {
  export PATH=$PATH:${cache:?}/promtool
  if command -v apt-get >/dev/null && ! { command -v chromium && command -v promtool; } >/dev/null; then
    say "fetching Chromium and promtool"
    if ((EUID == 0)); then
      apt-get update -qq >&2
      DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends chromium fonts-dejavu-core >/dev/null
    fi
    command -v promtool >/dev/null || unpack_promtool "$cache/promtool/promtool"
  fi
  need chromium chromium promtool prometheus
}
