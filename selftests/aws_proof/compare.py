"""Compares the gate's `aws` with the real CLI. Run it with `./check.sh aws [SEED [COUNT]]`.

It must run in selftests/contained.sh, on the Python that the CLI is installed in.
"""

import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from random import Random

import calls
import responses
from cases import Case, Result
from contenders import RealCli, through_gate

LEAST_CAUGHT = 0.95
LEAST_SAME_MESSAGE = 0.9
SHOWN = 20

Row = tuple[Case, Result, Result]


def report(what: str, good: list[Row], among: list[Row], least: float) -> bool:
    """Prints a row of the table, and some of the cases that differ."""
    is_met = bool(among) and len(good) >= least * len(among)
    print(f"| {what} | {len(good)} of {len(among)} | {least:.0%} | {'met' if is_met else 'MISSED'} |")
    for case, real, ours in [row for row in among if row not in good][:SHOWN]:
        print(f"  aws {shlex.join(case.args)[:600]}", file=sys.stderr)
        texts = [result.stdout + result.stderr for result in (real, ours)]
        start = max(len(os.path.commonprefix(texts)) - 100, 0)
        for name, result, text in zip(("real", "gate"), (real, ours), texts):
            print(f"    {name}: exit {result.exit}, {text[start : start + 300]!r}", file=sys.stderr)
    return is_met


def same(rows: list[Row]) -> list[Row]:
    """Those that end alike. What a call printed before it failed, such as its progress, is not compared."""
    return [row for row in rows if len({(it.exit, it.stderr, "" if it.exit else it.stdout) for it in row[1:]}) == 1]


def generated(seed: int, count: int, folder: Path) -> tuple[list[Case], list[Case]]:
    random = Random(seed)
    return list(calls.generated(random, count, folder)), list(responses.generated(random, count * 2 // 5))


def main(gate: str, seed: int, count: int, scratch: Path) -> bool:
    folder = scratch / "project"
    folder.mkdir()
    subprocess.run(["git", "init", "--quiet", folder], check=True)
    # In a process of its own, since the models that it loads would make each later fork slow.
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        judged, answered = pool.submit(generated, seed, count, folder).result()
    failed = list(responses.errors())
    examples = list(calls.documented())
    ours = through_gate(gate, folder, judged + answered + failed + examples)
    # Only an example that the gate refuses could be a false refusal.
    asked = len(ours) - len(examples)
    doubted = [(case, result) for case, result in zip(examples, ours[asked:]) if not result.accepted]
    cases = judged + answered + failed + [case for case, _ in doubted]
    real = RealCli(folder, scratch).run_all(cases)
    rows = list(zip(cases, real, ours[:asked] + [result for _, result in doubted]))

    accepted = [row for row in rows[:count] if row[1].accepted]
    refused = [row for row in rows[:count] if not row[1].accepted]
    caught = [row for row in refused if not row[2].accepted]
    print(f"| Against the AWS CLI {calls.awscli.__version__}, seed {seed} | Result | Target | |\n|---|--:|--:|---|")

    outputs = rows[count : count + len(answered)]
    errors = rows[count + len(answered) : asked]
    return all(
        [
            report(
                "Calls that it accepts, and the gate too", [row for row in accepted if row[2].accepted], accepted, 1
            ),
            report("Calls that it refuses, and the gate too", caught, refused, LEAST_CAUGHT),
            report(
                "Of those, with its exit code",
                [row for row in caught if row[1].exit == row[2].exit],
                caught,
                LEAST_CAUGHT,
            ),
            report("Of those, with its exact message", same(caught), caught, LEAST_SAME_MESSAGE),
            report("Responses printed alike as json, text or yaml", same(outputs), outputs, 1),
            report("Errors from a service printed alike", same(errors), errors, 1),
            report(
                f"Of {len(examples):,} examples in its help, those that the gate refuses and it does too",
                [row for row in rows[asked:] if not row[1].accepted],
                rows[asked:],
                1,
            ),
        ]
    )


if not os.environ.get("GATE_CONTAINED"):
    sys.exit("this runs the real AWS CLI, so start it with ./check.sh aws")
with tempfile.TemporaryDirectory() as temporary:
    sys.exit(not main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), Path(temporary)))
