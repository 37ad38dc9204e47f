#!/bin/sh
# Has no such habit, and so must never be a finding.
set -eu
test "$((6 * 7))" = 42
