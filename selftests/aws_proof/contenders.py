"""Runs cases through the real CLI, against a stub on loopback, and through the gate."""

import gc
import importlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from cases import Case, Result

# The CLI has no type hints, and must be imported before the botocore that it holds.
clidriver = importlib.import_module("awscli.clidriver")
loaders = importlib.import_module("botocore.loaders")

ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "made-up",
    "AWS_SECRET_ACCESS_KEY": "made-up",
    "AWS_REGION": "eu-west-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_DISABLE_HOST_PREFIX_INJECTION": "true",
    "AWS_PAGER": "",
    "TZ": "UTC",
    "LC_ALL": "C.UTF-8",
}
# How a child ends if it has a request ready for some other host than the stub's.
WOULD_SEND = 99
LONGEST_SILENCE = 60
INSIDE = """
import json, subprocess
for args in json.load(open("calls.json")):
    done = subprocess.run(["aws", *args], stdin=subprocess.DEVNULL, capture_output=True)
    print(json.dumps([done.returncode, done.stdout.decode(), done.stderr.decode()]))
"""


def through_gate(gate: str, folder: Path, cases: list[Case]) -> list[Result]:
    """One rule answers the calls in order, with a reply for each."""
    tables = (
        ", ".join(f"{key} = {json.dumps(text, ensure_ascii=False)}" for key, text in case.reply.items())
        for case in cases
    )
    replies = "".join(f"{{ {table} }},\n" for table in tables)
    (folder / "gate.toml").write_text(f'[[fake]]\nprogram = "aws"\nreplies = [\n{replies}]\n')
    (folder / "calls.json").write_text(json.dumps([case.args for case in cases]))
    command = [gate, "-C", str(folder), "exec", "--", "/usr/bin/python3", "-c", INSIDE]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    answers = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("[")]
    if len(answers) != len(cases):
        sys.exit(f"the gate answered {len(answers)} of {len(cases)} calls:\n{done.stderr[-2000:]}")
    return [Result(code == 0, code, stdout, stderr) for code, stdout, stderr in answers]


class RealCli:
    """Forks for each call, so that the CLI's code and data are read once, and no call sees another's state."""

    def __init__(self, folder: Path, home: Path) -> None:
        self.folder = folder
        self.stub = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.stub.getsockname()[1]}"
        os.environ.update(ENVIRONMENT, HOME=str(home))
        self.data: dict[str, Any] = {}
        load = loaders.JSONFileLoader.load_file

        def load_once(loader: object, path: str) -> Any:
            if path not in self.data:
                self.data[path] = load(loader, path)
            return self.data[path]

        loaders.JSONFileLoader.load_file = load_once

    def run_all(self, cases: list[Case]) -> list[Result]:
        """The results, in the order of the cases."""
        results: dict[int, Result] = {}
        for service in sorted({tuple(case.args[:1]) for case in cases}):
            self.load(service)
            results |= {index: self.run(case) for index, case in enumerate(cases) if tuple(case.args[:1]) == service}
        return [results[index] for index in range(len(cases))]

    def load(self, words: tuple[str, ...]) -> None:
        self.data = {path: data for path, data in self.data.items() if Path(path).parent.name == "data"}
        driver = clidriver.create_clidriver()
        command = driver.subcommand_table.get(words[0]) if words else None
        if isinstance(command, clidriver.ServiceCommand):
            _ = command.subcommand_table
            driver.session.create_client(command.service_model.service_name, endpoint_url=self.url)
        gc.collect()

    def run(self, case: Case) -> Result:
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            ended, held = os.pipe()
            sys.stdout.flush()
            child = os.fork()
            if child == 0:
                self.become_cli(case.args, stdout.fileno(), stderr.fileno())
            os.close(held)
            was_asked = self.serve(case, child, ended)
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            os.close(ended)
            texts = (os.pread(file.fileno(), 1 << 24, 0).decode() for file in (stdout, stderr))
            return Result(was_asked or code in (0, WOULD_SEND), code, *texts)

    def become_cli(self, args: list[str], stdout: int, stderr: int) -> None:
        def only_the_stub(event: str, details: tuple[Any, ...]) -> None:
            if event == "socket.getaddrinfo" and details[:2] != self.stub.getsockname():
                os._exit(WOULD_SEND)

        code = 1
        try:
            gc.disable()
            sys.addaudithook(only_the_stub)
            os.chdir(self.folder)
            for target, source in enumerate((os.open(os.devnull, os.O_RDONLY), stdout, stderr)):
                os.dup2(source, target)
            sys.argv = ["aws", "--endpoint-url", self.url, *args]
            code = clidriver.main()
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(code)

    def serve(self, case: Case, child: int, ended: int) -> bool:
        """Answers the child until it ends, and says whether it sent anything."""
        was_asked = False
        while True:
            ready, _, _ = select.select([self.stub.fileno(), ended], [], [], LONGEST_SILENCE)
            if not ready:
                os.kill(child, signal.SIGKILL)
                sys.exit(f"the CLI hangs on {case.args}")
            if self.stub.fileno() not in ready:
                return was_asked
            was_asked = True
            with self.stub.accept()[0] as connection:
                if case.status:
                    answer(connection, case)
                else:
                    os.kill(child, signal.SIGKILL)


def answer(connection: socket.socket, case: Case) -> None:
    with connection.makefile("rb") as request:
        head = b"".join(iter(lambda: request.readline() or b"\r\n", b"\r\n")).lower()
        if b"100-continue" not in head and b"content-length:" in head:
            request.read(int(head.split(b"content-length:")[1].split()[0]))
    body = b"" if head.startswith(b"head ") else case.body.encode()
    connection.sendall(
        f"HTTP/1.1 {case.status} Stub\r\nConnection: close\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body
    )
