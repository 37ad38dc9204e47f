"""Makes up command lines, right and wrong, from the CLI's own command tables."""

import importlib
import json
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

from cases import Case

awscli = importlib.import_module("awscli")
clidriver = importlib.import_module("awscli.clidriver")

USUAL_SERVICES = [
    *["ec2", "ec2", "ec2", "s3api", "iam", "lambda", "rds", "ecs", "ecr", "eks", "elbv2", "sqs", "sns", "dynamodb"],
    *["logs", "cloudwatch", "ssm", "sts", "kms", "route53", "secretsmanager", "cloudformation", "autoscaling"],
    *["apigatewayv2", "events"],
]
CUSTOM_COMMANDS = [
    "s3 ls s3://bucket/a --recursive --page-size 5",
    "s3 cp note.txt s3://bucket/a --acl private --storage-class STANDARD",
    "s3 sync s3://bucket/a s3://bucket/b --delete --exclude *.tmp",
    "s3 rm s3://bucket/a --quiet",
    "s3 mb s3://bucket",
    "s3 presign s3://bucket/a --expires-in 60",
    "configure list",
    "ecr get-login-password",
    "eks get-token --cluster-name web",
    "logs tail web --since 1h --format short",
    "ec2 wait instance-running --instance-ids i-1 i-2",
    "ec2 run-instances --image-id ami-1 --count 1:2 --associate-public-ip-address",
    "ec2 authorize-security-group-ingress --group-id sg-1 --protocol tcp --port 22-25 --cidr 192.0.2.0/24",
    "ec2 modify-vpc-attribute --vpc-id vpc-1 --no-enable-dns-support",
    "cloudwatch put-metric-data --namespace web --metric-name hits --value 1",
]
GLOBAL_FLAGS = [
    ["--region", "us-east-1"],
    ["--no-cli-pager"],
    ["--no-paginate"],
    ["--output=text"],
    ["--query", "a[?b==`c`].{d: e}|[0]"],
    ["--cli-binary-format", "raw-in-base64-out"],
]
BAD_QUERIES = ["a[", "a.", "a[?b='c']", "a | ", "{a}", "a[0", "a b", "a.1", "a[?b=='c]", "a-b", "", "$.a", "a[]b"]
BAD_VALUES = [
    "",
    "x",
    "1.5",
    "-3",
    "true",
    "{}",
    "[]",
    "[1]",
    '{"a": ',
    "a=b",
    "a=b,",
    "a=[b",
    "yesterday",
    "file://gone",
    "a b",
]
DEEPEST = 3


def value_for(random: Random, shape: Any, depth: int = 0) -> Any:
    """A value that fits the shape."""
    least = max(int(shape.metadata.get("min", 1)), 1)
    match shape.type_name:
        case "structure" if shape.is_document_type:
            return {"any": [1, "thing"]}
        case "structure":
            optional = random.sample(list(shape.members), min(len(shape.members), 2 if depth < DEEPEST else 0))
            names = list(shape.members)[:1] if shape.is_tagged_union else shape.required_members + optional
            return {name: value_for(random, shape.members[name], depth + 1) for name in names if depth < 3 * DEEPEST}
        case "list":
            return [value_for(random, shape.member, depth + 1) for _ in range(least + random.randrange(2))]
        case "map":
            return {value_for(random, shape.key): value_for(random, shape.value, depth + 1)}
        case "integer" | "long" | "float" | "double":
            return least + random.randrange(9)
        case "boolean":
            return random.random() < 0.5
        case "timestamp":
            return random.choice(["2030-01-02", "2030-01-02T03:04:05Z", "1900000000", "Jan 2 2030 3:04pm"])
        case "blob":
            return "note.txt" if shape.serialization.get("streaming") else "aGk="
    return random.choice(["web", "a-1", "two words", "x:y/z", "né"] if depth else ["web", "a-1"]).ljust(least, "x")


def shorthand(value: Any, is_outermost: bool = True) -> str:
    if isinstance(value, dict):
        pairs = ",".join(f"{key}={shorthand(inner, False)}" for key, inner in value.items())
        return pairs if is_outermost else f"{{{pairs}}}"
    if isinstance(value, list):
        return f"[{','.join(shorthand(item, False) for item in value)}]"
    return str(value)


def spelled(random: Random, value: Any, folder: Path) -> list[str]:
    """The arguments for a value: as JSON, in a file, or as shorthand."""
    style = random.random()
    if isinstance(value, bool):
        return []
    if isinstance(value, dict | list) and style < 0.1:
        name = f"value-{random.randrange(10**9)}.json"
        (folder / name).write_text(json.dumps(value, indent=1))
        return [f"file://{name}"]
    if isinstance(value, dict | list) and style < 0.45:
        return [json.dumps(value)]
    return [shorthand(item) for item in value] if isinstance(value, list) else [shorthand(value)]


def right_call(random: Random, words: list[str], command: Any, folder: Path) -> list[str]:
    table = {name: flag for name, flag in command.arg_table.items() if hasattr(flag, "_serialized_name")}
    names = [name for name, flag in table.items() if flag.required]
    names += [name for name in random.sample(list(table), min(len(table), 3)) if name not in names]
    values = {name: value_for(random, table[name].argument_model) for name in names}
    if random.random() < 0.08 and "cli-input-json" in command.arg_table:
        members = command._operation_model.input_shape.members if values else {}
        whole = {table[name]._serialized_name: value for name, value in values.items()}
        return [*words, "--cli-input-json", json.dumps({name: whole[name] for name in whole if name in members})]
    args = [*words, *(["out.bin"] if "outfile" in command.arg_table else [])]
    for name, value in values.items():
        flag = f"--{name[:-1]}" if random.random() < 0.08 else f"--{name}"
        texts = spelled(random, value, folder)
        args += [f"{flag}={texts[0]}"] if len(texts) == 1 and random.random() < 0.15 else [flag, *texts]
    return args


def typo(random: Random, text: str, start: int = 0) -> str:
    place = random.randrange(start, max(len(text), start + 1))
    letter = text[place : place + 1]
    return text[:place] + random.choice(["", letter * 2, letter.swapcase(), "x"]) + text[place + 1 :]


def spoiled(random: Random, args: list[str]) -> list[str]:
    """The call with one slip, which may or may not make it wrong."""
    flags = [index for index, arg in enumerate(args) if arg.startswith("--")]
    values = [index for index in range(2, len(args)) if index not in flags]
    structured = [index for index in values if re.search(r"[=\[{]", args[index])]
    args = list(args)
    match random.choice(
        ["word", "flag", "flag", "drop", "value", "value", "inside", "inside", "inside", "query", "extra"]
    ):
        case "word":
            index = random.choice([0, 1, 1])
            args[index] = typo(random, args[index])
        case "flag" if flags:
            index = random.choice(flags)
            args[index] = typo(random, args[index], 2)
        case "drop" if flags:
            del args[flags[0] : flags[1] if len(flags) > 1 else None]
        case "inside" if structured:
            index = random.choice(structured)
            args[index] = typo(random, args[index])
        case "value" | "inside" if values:
            args[random.choice(values)] = random.choice(BAD_VALUES)
        case "query":
            args += ["--query", random.choice(BAD_QUERIES)]
        case _:
            args += random.choice([["spare"], ["--output", "jsn"], ["--max-items", "few"], ["--force"], ["-v"]])
    return args


def generated(random: Random, count: int, folder: Path) -> Iterator[Case]:
    """Most are for the usual services, and a few for the CLI's own commands."""
    (folder / "note.txt").write_text("note")
    services = clidriver.create_clidriver().subcommand_table
    every = sorted(name for name, command in services.items() if isinstance(command, clidriver.ServiceCommand))
    for _ in range(count):
        if random.random() < 0.1:
            args = random.choice(CUSTOM_COMMANDS).split()
        else:
            service = random.choice(USUAL_SERVICES if random.random() < 0.8 else every)
            table = services[service].subcommand_table
            name = random.choice(sorted(name for name in table if type(table[name]) is clidriver.ServiceOperation))
            args = right_call(random, [service, name], table[name], folder)
        args = spoiled(random, args) if random.random() < 0.6 else args
        yield Case(args + (random.choice(GLOBAL_FLAGS) if random.random() < 0.3 else []))


def documented() -> Iterator[Case]:
    """The examples in the CLI's help, but for those that need a file, a shell or another endpoint."""
    for page in sorted((Path(str(awscli.__file__)).parent / "examples").rglob("*.rst")):
        for line in re.findall(r"^ +aws (.*)", re.sub(r"\\\n", " ", page.read_text()), re.MULTILINE):
            if not re.search(r"fileb?://|--endpoint|--profile|\$| [|<>] ", line):
                try:
                    yield Case(shlex.split(line))
                except ValueError:
                    continue  # Its quotes go on in the next line.
