# shellcheck shell=bash
# A release archive for Linux, with the libraries that a plain system lacks. Expects scripts/toolchain.sh.

# make_archive BINARY FOLDER
make_archive() {
  local binary=$1 folder=$2 name work library kinit plugin
  [[ $(uname) == Linux ]] || misuse "dist makes archives for Linux only"
  if ! command -v patchelf >/dev/null; then
    command -v micromamba >/dev/null || give_up patchelf
    conda_environment "${cache:?}/patchelf" patchelf
    PATH=$PATH:$cache/patchelf/bin
  fi
  name=$("$binary" --version | tr ' ' -)-$(uname -m)-linux
  work=$(mktemp -d)
  mkdir -p "$work/$name"/{bin,lib/sasl2,libexec,completions} "$folder"
  strip -o "$work/$name/bin/wasmill" "$binary"
  # shellcheck disable=SC2016 # The loader expands it.
  patchelf --set-rpath '$ORIGIN/../lib' "$work/$name/bin/wasmill"
  # Kerberos needs a program and a plugin beside the libraries.
  need kinit krb5-user
  kinit=$(command -v kinit)
  plugin=$(dirname "$(ldd "$binary" | awk '$1 ~ /^libsasl2/ { print $3 }')")/sasl2/libgssapiv2.so
  [[ -e $plugin ]] || give_up libsasl2-modules-gssapi-mit
  cp --dereference "$kinit" "$work/$name/libexec"
  cp --dereference "$plugin" "$work/$name/lib/sasl2"
  # The C library's parts are the system's.
  ldd "$binary" "$kinit" "$plugin" | awk '$3 ~ /^\// && $1 !~ /^lib(c|m|dl|rt|pthread|resolv)\.so/ { print $3 }' | while read -r library; do
    cp --dereference "$library" "$work/$name/lib"
  done
  # shellcheck disable=SC2016 # The loader expands it.
  patchelf --set-rpath '$ORIGIN/../lib:$ORIGIN/..' "$work/$name"/{libexec/kinit,lib/sasl2/*}
  for library in bash zsh fish; do
    "$binary" completions "$library" >"$work/$name/completions/wasmill.$library"
  done
  cp -R "${root:?}"/{README.md,LICENSE-APACHE,LICENSE-MIT,docs,monitoring,wit} "$work/$name"
  tar --create --gzip --owner 0 --group 0 --directory "$work" --file "$folder/$name.tar.gz" "$name"
  rm -rf "$work"
  echo "$folder/$name.tar.gz"
}
