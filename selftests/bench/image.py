"""What running on an OCI image adds, once that is unpacked."""

import subprocess
from collections.abc import Callable
from pathlib import Path

from fixtures import go_tests, repository
from measure import Contender, judge, medians

# Where check.sh has the image that `./check.sh image` makes.
LAYOUT = Path("/run/tools/image")


def image(gate: Callable[..., Contender], scratch: Path) -> None:
    row = "500 Go tests on an image : on the machine"
    if not LAYOUT.is_dir():
        print(f"| {row} | | | | | not measured: run `./check.sh image` once |")
        return
    # The image has no C compiler, and a binary without cgo starts sooner.
    no_cgo = 'env.set = { CGO_ENABLED = "0" }\n'
    plain = repository(scratch / "go-500-no-cgo", {**go_tests(10, 50), "gate.toml": no_cgo})
    pinned = repository(scratch / "go-500-image", go_tests(10, 50))
    pin = [gate(pinned).argv[0], "image", "pin", f"oci:{LAYOUT}:go"]
    (pinned / "gate.toml").write_text(subprocess.check_output(pin, text=True) + no_cgo)
    times = medians(11, image=gate(pinned), machine=gate(plain))
    judge(row, times["image"], times["machine"], 1.1)
