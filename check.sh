#!/usr/bin/env bash
# Builds and checks the project. What it needs besides Rust and git goes into .tools.
#
#   ./check.sh            the Rust unit tests, the maker's suite through the gate, and the isolation proof
#   ./check.sh all        the test command: everything but kernel, oldest, image, aws and the benchmarks
#   ./check.sh STEP...    lint, unit, rust, maker, mutants, isolation, browser, macos, install, dist
#   ./check.sh kernel     the sandbox's selftests on Debian 12's kernel, under QEMU; add filters to pick others
#   ./check.sh oldest     the languages' selftests on the oldest toolchains that the docs claim;
#                         add go, rust or python to pick one, and then filters to pick its tests
#   ./check.sh image      the maker on an OCI image from a real registry, on two hosts; it needs root
#   ./check.sh aws        compares the faked AWS CLI with the real one; add a seed, and then a count of calls
#   ./check.sh aws-index  builds the model in lib/aws/index again, from the installed AWS CLI
#   ./check.sh bench      the benchmarks; add names to pick some
set -euo pipefail
cd "$(dirname "$0")"
root=$PWD
# shellcheck source=selftests/tools.sh
source selftests/tools.sh
# shellcheck source=selftests/oldest.sh
source selftests/oldest.sh

gate=${CARGO_TARGET_DIR:-$root/target}/debug/gate
host=$(rustc -vV | sed -n 's/^host: //p')
release=${CARGO_TARGET_DIR:-$root/target}/$host/release/gate

# The gate's cache is kept between runs, so that a second check is warm.
contained() {
    CONTAINED_WRITABLE=${CARGO_TARGET_DIR:-} selftests/contained.sh env XDG_CACHE_HOME=/run/tools/cache "$@"
}

build() {
    need_sandbox_tools
    cargo build --locked --quiet --package gate
}

# On Linux it is static, so that it runs whatever C library a machine has. Naming the target keeps
# the flags from build scripts and macros. gate/build.rs says why its address is fixed.
build_release() {
    local flags=${RUSTFLAGS:-}
    [[ $host != *-linux-* ]] || flags+=" -C target-feature=+crt-static -C relocation-model=static"
    RUSTFLAGS=$flags cargo build --locked --quiet --release --package gate --target "$host"
}

need_selftest_tools() {
    need_sandbox_tools
    need_go
    need_python
    selftests/plugins.sh
    need_debuggers
    need node nodejs
    need_services
    need_system curl:curl pgrep:procps
    (cd selftests/ginkgo && GOMODCACHE=$tools/go-mod GOFLAGS=-modcacherw go mod download)
}

# Builds the selftests, and prints their program's path.
build_selftests() {
    cargo test --locked --quiet --workspace --test selftests --no-run --message-format=json-render-diagnostics |
        grep -oP '"executable":"\K[^"]*/selftests-[^"/]*'
}

# expect_selftests PROGRAM FILTER...: a filter that has gone stale would read as a pass.
expect_selftests() {
    local filter
    for filter in "${@:2}"; do
        "$1" --list "$filter" | grep ': test$' >/dev/null || fail "no selftest matches $filter"
    done
}

step_lint() {
    need_go
    need_linters
    cargo fmt --all --check
    cargo clippy --locked --quiet --workspace --all-targets -- -D warnings
    local unformatted module
    unformatted=$(tracked '*.go' | xargs -0 gofmt -l)
    [[ -z $unformatted ]] || fail "gofmt would change: $unformatted"
    while IFS= read -rd '' module; do
        (cd "$(dirname "$module")" && GOMODCACHE=$tools/go-mod go vet -tags e2e ./...)
    done < <(tracked '*/go.mod' ':!selftests/ginkgo')
    tracked '*.sh' .ci/run | xargs -0 shellcheck --external-sources
    tracked '*.py' | xargs -0 ruff check --quiet --no-cache --line-length 120
    tracked '*.py' | xargs -0 mypy --strict --no-error-summary --cache-dir "$tools/mypy"
    python3 selftests/imports.py
    actionlint
    selftests/workflows.sh
}

# The part of the rust step that needs no other toolchain.
step_unit() {
    need_sandbox_tools
    cargo test --locked --workspace --lib --bins --no-run --quiet
    contained cargo test --locked --offline --workspace --lib --bins --quiet
}

step_rust() {
    need_selftest_tools
    cargo test --locked --workspace --no-run --quiet
    contained cargo test --locked --offline --workspace --no-fail-fast
}

step_maker() {
    need_go
    build
    contained "$gate" -C selftests/maker --race
}

step_mutants() {
    need_go
    build
    contained selftests/mutants.sh "$gate"
}

step_isolation() {
    need_go
    build
    # Without its plan, whose scaffold would build the maker again at every step of the search.
    contained "$gate" -C selftests/maker isolation example.com/maker
    contained "$gate" -C selftests/canaries isolation
}

# step_aws [SEED [COUNT]]. The real CLI is of the model's version, unless one is installed already.
step_aws() {
    need_conda "$tools/conda/awscli" "awscli=$(head -n 1 lib/aws/index/index.bin)"
    build
    contained "$tools/conda/awscli/bin/python" selftests/aws_proof/compare.py "$gate" "${1:-1}" "${2:-500}"
}

# With an empty HOME, so that no plugin or model of the operator's gets in.
step_aws-index() {
    need_sandbox_tools
    need_conda "$tools/conda/awscli" awscli
    contained env HOME=/tmp AWS_EC2_METADATA_DISABLED=true \
        "$tools/conda/awscli/bin/python" lib/aws/index/build.py lib/aws/index/index.bin
}

step_browser() {
    need_sandbox_tools
    command -v google-chrome >/dev/null || need_system chromium:chromium
    cargo build --locked --quiet --workspace --examples
    contained bash -ec "$(dirname "$gate")/examples/sample /tmp/pages; python3 selftests/browser/check_html.py /tmp/pages"
}

step_macos() {
    selftests/macos-check.sh --install
    selftests/macos-check.sh --quiet
}

# One folder with the binary, its man page and its completions.
step_dist() {
    build_release
    local name shell
    name=$("$release" --version | tr ' ' -)-$host
    rm -rf target/dist
    mkdir -p "target/dist/$name/completions"
    cp "$release" LICENSE README.md "target/dist/$name"
    mkdir "target/dist/$name/aws-model"
    cp lib/aws/index/{LICENSE,NOTICE} "target/dist/$name/aws-model"
    "$release" man >"target/dist/$name/gate.1"
    for shell in bash zsh fish; do
        "$release" completions $shell >"target/dist/$name/completions/gate.$shell"
    done
    tar -czf "target/dist/$name.tar.gz" -C target/dist "$name"
    echo "target/dist/$name.tar.gz"
}

step_install() {
    need_sandbox_tools
    need_go
    cargo fetch --locked --quiet
    # Optimising would take a fifth of the whole check. The archive goes, so that no one ships it.
    CARGO_PROFILE_RELEASE_OPT_LEVEL=0 step_dist
    selftests/install.sh target/dist/*.tar.gz
    rm -r target/dist
}

# step_kernel [FILTER...]. Emulation is slow, so the default is what leans on the kernel and needs no toolchain.
step_kernel() {
    local selftests
    [[ $# != 0 ]] || set -- sandbox::folders:: sandbox::the_gate_runs_inside_itself \
        rootfs::a_rootfs_is_not_kept levels::table::full levels::table::confined_for_a_user
    need_sandbox_tools
    need_system curl:curl pgrep:procps
    need_kernel
    selftests=$(build_selftests)
    expect_selftests "$selftests" "$@"
    contained selftests/kernel.sh "$tools/kernel" "$selftests" "$@"
}

# step_oldest [LANGUAGE [FILTER...]]. The gate and its selftests are built by the usual Rust.
step_oldest() {
    local languages=(go rust python) language selftests bin filters red=()
    [[ $# == 0 ]] || languages=("$1")
    declare -F "oldest_${languages[0]}" >/dev/null || fail "oldest takes go, rust or python, and not $1"
    need_selftest_tools
    selftests=$(build_selftests)
    for language in "${languages[@]}"; do
        "oldest_$language"
        [[ $# -lt 2 ]] || filters=("${@:2}")
        echo "== $language from $bin" >&2
        expect_selftests "$selftests" "${filters[@]}"
        contained env PATH="$(realpath "$bin"):$PATH" "$selftests" "${filters[@]}" || red+=("$language")
    done
    [[ ${#red[@]} == 0 ]] || fail "the oldest toolchain fails for: ${red[*]}"
}

step_image() {
    need_image
    need_system docker-registry:docker-registry busybox:busybox-static musl-gcc:musl-tools openssl:openssl curl:curl
    build
    contained selftests/image.sh "$gate" /run/tools/image
}

bench() {
    need_sandbox_tools
    need_go
    need_python
    need bwrap bubblewrap
    need_conda "$tools/conda/postgresql" postgresql
    need cargo-nextest cargo-nextest
    build_release
    contained python3 selftests/bench "$release" /run/tools/bench "$@"
}

tracked() {
    git ls-files -z --cached --others --exclude-standard -- "$@"
}

case ${1:-} in
bench)
    bench "${@:2}"
    exit
    ;;
aws | kernel | oldest)
    "step_$1" "${@:2}"
    exit
    ;;
all) set -- lint rust maker mutants isolation browser macos install ;;
'') set -- unit maker isolation ;;
esac
for step in "$@"; do
    declare -F "step_$step" >/dev/null || fail "there is no step $step; see the top of check.sh"
done
for step in "$@"; do
    echo "== $step (${SECONDS}s in)" >&2
    "step_$step"
done
echo "== every step passed, in ${SECONDS}s" >&2
