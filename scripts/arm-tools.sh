#!/bin/sh
# Prints the folder of the tools for 64-bit Arm Linux, which it installs on first use. It holds a Rust
# in rust/, Debian's files for Arm in root/, and Arm's sqlite3 and python3 under qemu in bin/.
set -eu

prefix=${INLAY_CI_CACHE:-/var/tmp/inlay-ci}/arm
qemu="qemu-aarch64 -L $prefix/root"

# Unpacks Debian's packages for Arm, with lists of their own so that the system's stay as they are.
unpack() {
    state=$prefix/apt
    mkdir -p "$state/lists/partial" "$state/archives/partial"
    touch "$state/status"
    for action in update "install --download-only --no-install-recommends $*"; do
        # shellcheck disable=SC2086 # A list of words.
        apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 \
            -o Dir::State="$state" -o Dir::State::status="$state/status" -o Dir::Cache="$state" $action
    done
    for package in "$state"/archives/*.deb; do
        dpkg-deb --extract "$package" "$prefix/root"
    done
    rm -rf "$state"
}

if [ ! -e "$prefix/ready" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "micromamba is missing: see https://mamba.readthedocs.io" >&2
        exit 1
    fi
    rm -rf "$prefix"
    mkdir -p "$prefix/bin" "$prefix/lib"
    # Arm's standard library is not to be had for every release of Rust, so Cargo builds it from source.
    micromamba create -q -y -p "$prefix/rust" --override-channels -c conda-forge rust=1.95 rust-src=1.95 >&2
    unpack sqlite3 python3 libgcc-s1 >&2
    ln -s "$prefix/root/usr/lib/aarch64-linux-gnu/libsqlite3.so.0" "$prefix/lib/libsqlite3.so"
    for program in sqlite3 python3; do
        printf '#!/bin/sh\nexec %s "$@"\n' "$qemu $prefix/root/usr/bin/$program" >"$prefix/bin/$program"
        chmod +x "$prefix/bin/$program"
    done
    touch "$prefix/ready"
fi
echo "$prefix"
