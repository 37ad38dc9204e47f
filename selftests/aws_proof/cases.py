"""What is asked of the real CLI and of the gate, and what each gives."""

from dataclasses import dataclass, field


@dataclass
class Case:
    """A command line, and what the service answers. With no answer, only acceptance is compared."""

    args: list[str]
    # The gate's reply, as the keys of a rule's reply.
    reply: dict[str, str] = field(default_factory=dict)
    # The same as the stub sends it.
    status: int = 0
    body: str = ""


@dataclass
class Result:
    """How a call ended."""

    accepted: bool
    exit: int
    stdout: str
    stderr: str
