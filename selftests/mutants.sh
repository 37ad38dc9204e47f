#!/usr/bin/env bash
# Shows that the maker's end-to-end tests can fail: each mutant must compile and turn its test red,
# and that test must pass on the unbroken maker.
#
# Usage: selftests/mutants.sh GATE_BINARY
#
# Every mutant is a package of one throwaway module, so a single run of the gate judges them all.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd -P)

if [[ $# != 1 || ! -f $1 || ! -x $1 ]]; then
    echo "usage: selftests/mutants.sh GATE_BINARY" >&2
    exit 2
fi
gate=$(cd "$(dirname "$1")" && pwd -P)/$(basename "$1")
if [[ $(uname) == Linux && -z ${GATE_CONTAINED:-} ]]; then
    exec "$here/contained.sh" "$here/mutants.sh" "$gate"
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
module=$scratch/module
mkdir "$module"
cp "$here/maker/go.mod" "$module"
printf '[[suite]]\nkind = "go"\ntags = ["e2e"]\n' >"$module/gate.toml"
git -C "$module" init --quiet

copy() {
    mkdir "$module/$1"
    cp -R "$here"/maker/*.go "$here"/maker/*.fakes.toml "$here/maker/testdata" "$module/$1"
}

wanted=()
filters=()
mutant() {
    local name=$1 test=$2 file=$module/$1/$3 old=$4 new=$5 text
    copy "$name"
    text=$(<"$file")
    if [[ $text != *"$old"* || ${text#*"$old"} == *"$old"* ]]; then
        echo "mutants.sh: $name no longer applies: selftests/maker/$3 must hold exactly one: $old" >&2
        exit 2
    fi
    printf '%s\n' "${text%%"$old"*}$new${text#*"$old"}" >"$file"
    wanted+=("$name::$test")
    filters+=("*/$name::$test" "*/unbroken::$test")
}

copy unbroken
mutant prunes-a-critical-command TestE2EPruning prune.go '"run-instances",' ''
mutant already-exists-is-fatal TestE2EAlreadyExists retry.go 'result{existed: true}, nil' 'result{}, failure'
mutant takes-anothers-bucket TestE2EBucketOfAnotherAccount failure.go '== "BucketAlreadyExists"' '== "Never"'
mutant raises-the-attempt-cap TestE2EAttemptCap escalate.go 'maxLLMAttempts = 3' 'maxLLMAttempts = 4'
mutant drops-the-backoff TestE2EThrottling retry.go 'Sleep(ctx, delay)' 'Sleep(ctx, 0)'
mutant binds-the-wrong-value TestE2EBinding jsonpath.go 'return parent[index]' 'return parent[0]'
mutant skips-the-glue TestE2EEscalation escalate.go 'rewritten != nil' 'rewritten != nil && false'
mutant runs-any-answer TestE2EUnsafeAnswersNeverRun escalate.go 'fix.Operation() != args.Operation()' 'false'
mutant repeats-finished-steps TestE2EResume maker.go 'index < len(saved.Done)' 'index < 0'
mutant tells-the-llm-a-secret TestE2ESecretsGoOnlyToAWS retry.go 'r.bindings.redact(failure.Stderr)' 'failure.Stderr'
# No rule or assertion names this flag, so only the check against the API's model can see it.
mutant misspells-a-flag TestE2ENetwork testdata/network.json '"--availability-zone"' '"--availabilty-zone"'

code=0
"$gate" -C "$module" --retries 0 --json "$scratch/report.json" "${filters[@]}" >"$scratch/log" 2>&1 || code=$?
if ((code > 1)) || [[ ! -s $scratch/report.json ]]; then
    cat "$scratch/log" >&2
    echo "mutants.sh: the gate gave no verdict (exit $code)" >&2
    exit 3
fi

python3 -I - "$scratch/report.json" "${wanted[@]}" <<'PYTHON'
import json
import sys

with open(sys.argv[1], encoding="utf-8") as report:
    entries = {test["id"].removeprefix("example.com/maker/"): test for test in json.load(report)["tests"]}


def fault(package: str, test: str, statuses: list[str]) -> str:
    # A package that did not build has one entry, under its own name.
    entry = entries.get(f"{package}::{test}") or entries.get(package)
    if entry is None:
        return f"{package} has no {test}"
    return "" if entry["status"] in statuses else f"{entry['id']} gave {entry['status']}\n{entry['output']}"


failed = 0
for name, test in (pair.split("::") for pair in sys.argv[2:]):
    why = fault("unbroken", test, ["pass"]) or fault(name, test, ["fail", "leak"])
    failed += bool(why)
    print(f"FAIL {name}: {why}" if why else f"ok   {name}: {test} is red")
print(f"{len(sys.argv) - 2 - failed} passed, {failed} failed")
sys.exit(bool(failed))
PYTHON
