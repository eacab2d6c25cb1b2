# shellcheck shell=bash
# Finds or fetches Rust with its Wasm target, RocksDB, Cyrus SASL and libclang. Expects $root.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/wasmill
target=$cache/target
wasm_target=wasm32-unknown-unknown
rust_version=1.96.0
conda_packages=("rust=$rust_version" "rust-std-$wasm_target=$rust_version" rocksdb=11.8.1 libclang=21 openssl=3 cyrus-sasl=2.1.28 krb5 pkg-config shellcheck)

say() {
  printf 'x: %s\n' "$*" >&2
}

# Names the one line that installs these Debian packages, or their equivalents here.
give_up() {
  local packages=$* line
  if command -v dnf >/dev/null; then
    packages=${packages/build-essential/gcc-c++ make}
    packages=${packages/libclang-dev/clang-devel}
    packages=${packages/libssl-dev/openssl-devel}
    packages=${packages/libsasl2-dev/cyrus-sasl-devel}
    line="sudo dnf install ${packages/default-jdk-headless/java-latest-openjdk-devel}"
  elif command -v brew >/dev/null; then
    packages=${packages/build-essential/make}
    packages=${packages/libclang-dev/llvm}
    line="brew install ${packages/default-jdk-headless/openjdk}"
  else
    line="sudo apt-get install $packages"
  fi
  say "something is missing that cannot be fetched without root. Run: $line"
  exit 1
}

# need COMMAND PACKAGE [COMMAND PACKAGE]...
need() {
  local missing=()
  while (($#)); do
    command -v "$1" >/dev/null || [[ " ${missing[*]-} " == *" $2 "* ]] || missing+=("$2")
    shift 2
  done
  ((${#missing[@]} == 0)) || give_up "${missing[@]}"
}

# conda_environment FOLDER PACKAGE...
conda_environment() {
  local folder=$1
  shift
  if [[ $(cat "$folder/.packages" 2>/dev/null) != "$*" ]]; then
    say "fetching $*"
    rm -rf "$folder"
    micromamba create --yes --quiet --prefix "$folder" --channel conda-forge "$@" >&2
    echo "$*" >"$folder/.packages"
  fi
}

use_conda_toolchain() {
  local folder=$cache/toolchain triple
  conda_environment "$folder" "${conda_packages[@]}"
  export PATH=$folder/bin:$PATH:$folder/sbin LIBCLANG_PATH=$folder/lib ROCKSDB_LIB_DIR=$folder/lib OPENSSL_DIR=$folder SASL2_DIR=$folder
  BINDGEN_EXTRA_CLANG_ARGS="-isystem $(cc -print-file-name=include)"
  export BINDGEN_EXTRA_CLANG_ARGS
  # For the host's target alone, since plugins are built in this environment too.
  triple=$(rustc --print host-tuple | tr 'a-z-' 'A-Z_')
  export "CARGO_TARGET_${triple}_RUSTFLAGS=-C link-arg=-Wl,-rpath,$folder/lib"
}

# RocksDB is then compiled from source, which needs libclang.
use_rustup_toolchain() {
  local ready=$cache/rustup-$rust_version.ready
  need rustup rustup
  if [[ ! -e $ready ]]; then
    [[ ${LIBCLANG_PATH-} || $(uname) == Darwin ]] ||
      compgen -G '/usr/lib/llvm-*/lib/libclang*.so*' >/dev/null ||
      compgen -G '/usr/lib*/libclang.so*' >/dev/null || give_up libclang-dev
    [[ $(uname) == Darwin || -e /usr/include/openssl/ssl.h ]] || give_up libssl-dev pkg-config
    [[ $(uname) == Darwin || -e /usr/include/sasl/sasl.h ]] || give_up libsasl2-dev
    say "fetching Rust $rust_version"
    rustup toolchain install "$rust_version" --no-self-update --profile minimal \
      --component clippy --component rustfmt --target "$wasm_target" >&2
    touch "$ready"
  fi
  export RUSTUP_TOOLCHAIN=$rust_version
}

use_toolchain() {
  need cc build-essential c++ build-essential make build-essential
  mkdir -p "$target"
  if command -v micromamba >/dev/null || [[ -e $cache/toolchain/.packages ]]; then
    use_conda_toolchain
  else
    use_rustup_toolchain
  fi
  # Checkouts share built dependencies. Cargo goes by file times, so it must not share our crates.
  if [[ $(cat "$target/.checkout" 2>/dev/null) != "${root:?}" ]]; then
    rm -rf "$target"/*/.fingerprint/wasmill-*
    echo "$root" >"$target/.checkout"
  fi
}

host_cargo() {
  cargo "$1" --locked --manifest-path "$root/Cargo.toml" --target-dir "$target" "${@:2}"
}
