"""What a fresh Postgres adds to a test, with the manual's recipe."""

import os
import re
import shutil
import tempfile
from pathlib import Path

from fixtures import command_suite, repository
from measure import Contender, judge, medians

ROOT = Path(__file__).resolve().parent.parent.parent
# Where it was installed: a conda package finds its files by that path.
PROGRAMS = (ROOT / ".tools/conda/postgresql/bin").resolve()
MANUAL = ROOT / "docs/services.md"
BY_HAND = """initdb -D "$0/data" -A trust >/dev/null && pg_ctl start -w -s -D "$0/data" -l "$0/log" -o "-k $0 -h ''" &&
pg_ctl stop -s -m immediate -D "$0/data" && rm -r "$0/data" """


def postgres(gate: Path, scratch: Path) -> None:
    count = 10
    recipe = re.findall(r"```toml\n(.*?)```", MANUAL.read_text(), re.DOTALL)[0]
    files = command_suite('["/bin/true"]', count)
    plain = repository(scratch / "postgres-none", files)
    served = repository(scratch / "postgres", files)
    (served / "gate.toml").write_text(files["gate.toml"] + recipe)
    env = {"PATH": f"{PROGRAMS}:{os.environ['PATH']}"}
    with tempfile.TemporaryDirectory() as folder:
        user = []
        if os.geteuid() == 0:
            shutil.chown(folder, 65534)
            user = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        by_hand = Contender([*user, "sh", "-c", BY_HAND, folder], Path(folder), env=env)
        for level in "full", "confined":
            argv: list[str | Path] = [gate, "--no-cache", "-j", "1", "--level", level]
            times = medians(5, plain=Contender(argv, plain), served=Contender(argv, served, env=env), hand=by_hand)
            added = (times["served"] - times["plain"]) / count
            judge(f"What a fresh Postgres adds to a test at `{level}` : 150 ms", added, 0.15, 1.0)
            judge("The same : `initdb` and a start", added, times["hand"], 0.2)
