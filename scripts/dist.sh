# shellcheck shell=bash
# A release archive for Linux, with the libraries that a plain system lacks. Expects scripts/toolchain.sh.

# make_archive BINARY FOLDER
make_archive() {
  local binary=$1 folder=$2 name work library
  [[ $(uname) == Linux ]] || misuse "dist makes archives for Linux only"
  if ! command -v patchelf >/dev/null; then
    command -v micromamba >/dev/null || give_up patchelf
    conda_environment "${cache:?}/patchelf" patchelf
    PATH=$PATH:$cache/patchelf/bin
  fi
  name=$("$binary" --version | tr ' ' -)-$(uname -m)-linux
  work=$(mktemp -d)
  mkdir -p "$work/$name"/{bin,lib,completions} "$folder"
  strip -o "$work/$name/bin/wasmill" "$binary"
  # shellcheck disable=SC2016 # The loader expands it.
  patchelf --set-rpath '$ORIGIN/../lib' "$work/$name/bin/wasmill"
  # The C library's parts are the system's.
  ldd "$binary" | awk '$3 ~ /^\// && $1 !~ /^lib(c|m|dl|rt|pthread)\.so/ { print $3 }' | while read -r library; do
    cp --dereference "$library" "$work/$name/lib"
  done
  for library in bash zsh fish; do
    "$binary" completions "$library" >"$work/$name/completions/wasmill.$library"
  done
  cp -R "${root:?}"/{README.md,LICENSE-APACHE,LICENSE-MIT,docs,monitoring,wit} "$work/$name"
  tar --create --gzip --owner 0 --group 0 --directory "$work" --file "$folder/$name.tar.gz" "$name"
  rm -rf "$work"
  echo "$folder/$name.tar.gz"
}
