#!/bin/sh
# Runs a Cargo command for 64-bit Arm Linux, with tests under qemu.
# Usage: arm-cargo.sh build|test|clippy [ARGUMENT…]
set -eu

prefix=$("$(dirname "$0")/arm-tools.sh")
# A test finds Arm's sqlite3 and Python. What it builds, it builds for this machine with the usual Rust.
runner="['env', '-u', 'RUSTC_BOOTSTRAP', 'PATH=$prefix/bin:$PATH', 'PYTHON=$prefix/bin/python3', 'qemu-aarch64', '-L', '$prefix/root']"
# Graviton 2's processor. qemu's own choice has extensions that few real ones do.
export QEMU_CPU="${QEMU_CPU:-neoverse-n1}"
target=aarch64-unknown-linux-gnu
action=$1
shift
# Building the standard library is unstable, so RUSTC_BOOTSTRAP lets a stable toolchain do it.
PATH=$prefix/rust/bin:$PATH RUSTC_BOOTSTRAP=1 exec cargo "$action" -Z build-std --target $target \
    --target-dir "${CARGO_TARGET_DIR:-target}/arm" \
    --config "target.$target.linker = 'aarch64-linux-gnu-gcc'" \
    --config "target.$target.rustflags = ['-L', '$prefix/lib']" \
    --config "target.$target.runner = $runner" "$@"
