name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    name: check.sh ${{ matrix.steps }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        steps: [all, isolation, aws]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false
      - uses: mamba-org/setup-micromamba@v2
      - name: Allow user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: ./check.sh "$STEPS"
        env:
          STEPS: ${{ matrix.steps }}

  oldest:
    name: check.sh oldest ${{ matrix.language }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        language: [go, rust, python]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false
      - uses: mamba-org/setup-micromamba@v2
      - name: Allow user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: ./check.sh oldest "$TOOLCHAIN"
        env:
          TOOLCHAIN: ${{ matrix.language }}

  kernel:
    name: check.sh kernel
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    # The kernel comes from Debian 12's own packages, and the outer sandbox needs namespaces.
    container:
      image: rust:1-bookworm
      options: --privileged
    steps:
      - uses: actions/checkout@v4
      - run: ./check.sh kernel

  image:
    name: check.sh image
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    container:
      image: golang:1-bookworm
      options: --privileged
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@stable
      - run: ./check.sh image

  macos:
    runs-on: macos-15
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false
      - run: cargo clippy --locked --workspace -- -D warnings
      - run: cargo build --locked --package gate
      - name: Run the maker's suite under Seatbelt
        run: target/debug/gate -C selftests/maker --level confined --race
