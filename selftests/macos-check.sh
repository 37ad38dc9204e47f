#!/usr/bin/env bash
# Type-checks and lints the whole workspace for macOS, from Linux. Nothing is linked or run.
#
# It needs a Rust with the target's standard library: `rustup target add aarch64-apple-darwin`, or one
# in .tools/macos-rust, which `--install` gets from conda-forge with micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."
target=aarch64-apple-darwin
version=1.96.0
prefix=$PWD/.tools/macos-rust

has_target() { [[ -d $(rustc --print target-libdir --target "$target") ]]; }

if [[ ${1:-} == --install ]]; then
    has_target || [[ -d $prefix/lib/rustlib/$target ]] ||
        micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge "rust=$version" "rust-std-$target=$version"
    exit
fi
if ! has_target && [[ -d $prefix ]]; then
    # Only its Rust: build scripts and macros are linked by this machine's own compiler.
    export RUSTC=$prefix/bin/rustc
    linker=$(command -v cc)
    export "CARGO_TARGET_$(uname -m | tr '[:lower:]' '[:upper:]')_UNKNOWN_LINUX_GNU_LINKER=$linker"
    PATH=$prefix/bin:$PATH
fi
if ! has_target; then
    echo "macos-check.sh: no standard library for $target; run selftests/macos-check.sh --install" >&2
    exit 3
fi

# ring's build script only compiles C, for which there is no compiler here and no use without linking.
# Cargo lets a config stand in for the script of a crate that has a `links` key.
ring=$(cargo pkgid ring)
ring=${ring##*@}
exec cargo clippy --workspace --all-targets --target "$target" --target-dir target/macos \
    --config "target.$target.ring_core_${ring//./_}_.rustc-link-lib=[]" "$@" -- -D warnings
