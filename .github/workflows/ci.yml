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
        steps: [all, isolation]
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
