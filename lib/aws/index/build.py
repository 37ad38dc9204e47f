"""Builds index.bin from an installed AWS CLI v2. Run it with `./check.sh aws-index`.

It reads the CLI's own command tables, so renamed, added and hidden flags are as the CLI has them. It calls no service.

The file starts with the CLI's version on one line, then `NAME LENGTH` for each top-level command, then an empty line.
Each command's text follows, deflated, in that order. The one named `aws` has only the global flags. In a text, each
line is `KEY<tab>JSON`: first the shapes, whose key is `#` and whose number is their line's, then the commands by their
words. ../src/model.rs describes the JSON.
"""

import gc
import importlib
import inspect
import json
import sys
import zlib
from pathlib import Path
from typing import Any

# The CLI has no type hints, and must be imported before the botocore that it holds.
awscli = importlib.import_module("awscli")
clidriver = importlib.import_module("awscli.clidriver")
commands = importlib.import_module("awscli.customizations.commands")
paginate = importlib.import_module("awscli.customizations.paginate")
botocore = importlib.import_module("botocore")

Record = dict[str, Any]

# These give their value to one member of the request. Any other kind of flag has code of its own.
PLAIN_FLAGS = {
    "CLIArgument",
    "ListArgument",
    "BooleanArgument",
    "PositiveBooleanArgument",
    "NegativeBooleanParameter",
    "ReplacedZipFileArgument",
}
# These fill in no member.
NEUTRAL_FLAGS = {
    "PageArgument",
    "CliInputJSONArgument",
    "CliInputYAMLArgument",
    "GenerateCliSkeletonArgument",
    "StreamingOutputArgument",
}
# The CLI prints something other than what the model says: JSON for a string, or a layout of its own.
DECODED_SHAPES = {("iam", "policyDocumentType"), ("cloudformation", "TemplateBody")}
REWRITTEN_OUTPUTS = {("datapipeline", "GetPipelineDefinition")}
# botocore fills this in if a request lacks it.
FILLED_MEMBERS = {("glacier", "accountId")}


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def without_defaults(**fields: object) -> Record:
    return {key: value for key, value in fields.items() if value is not None and value is not False and value != []}


def as_list(value: str | list[str] | None) -> list[str]:
    return [value] if isinstance(value, str) else value or []


class Shapes:
    """The types that one service uses, by number."""

    def __init__(self, service: str) -> None:
        self.service = service
        self.lines: list[str] = []
        self.numbers: dict[str, int] = {}

    def add(self, shape: Any) -> int:
        if shape.type_name != "structure" or shape.is_document_type:
            return self.add_unnamed(self.describe(shape))
        # A structure may hold itself, so it gets its number first.
        key = f"{shape.name} {list(shape.members)}"
        if key not in self.numbers:
            self.numbers[key] = len(self.lines)
            self.lines.append("")
            fields = without_defaults(
                members=[[name, self.add(member)] for name, member in shape.members.items()],
                required=shape.required_members,
                union=bool(shape.is_tagged_union),
            )
            self.lines[self.numbers[key]] = compact({"structure": fields})
        return self.numbers[key]

    def add_unnamed(self, description: object) -> int:
        line = compact(description)
        if line not in self.numbers:
            self.numbers[line] = len(self.lines)
            self.lines.append(line)
        return self.numbers[line]

    def describe(self, shape: Any) -> object:
        least = shape.metadata.get("min")
        kind = shape.type_name
        if kind == "structure" or shape.serialization.get("jsonvalue") and "location" in shape.serialization:
            return "document"
        if (self.service, shape.name) in DECODED_SHAPES:
            return "decoded"
        if kind == "string":
            return {"string": least or 0}
        if kind in ("integer", "long"):
            return {"integer": least}
        if kind in ("float", "double"):
            return {"float": least}
        if kind == "list":
            return {"list": [self.add(shape.member), least or 0]}
        if kind == "map":
            return {"map": [self.add(shape.key), self.add(shape.value)]}
        if kind == "blob" and shape.serialization.get("streaming"):
            return "stream"
        assert kind in ("blob", "boolean", "timestamp"), kind
        return kind


class Recorder:
    """Stands in for argparse, to learn what an argument asks of it."""

    def __init__(self) -> None:
        self.flags: list[Record] = []

    def add_argument(self, name: str, **options: Any) -> None:
        action = options.get("action") or "store"
        takes = options.get("nargs") if action in ("store", "append") or not isinstance(action, str) else 0
        is_word = not name.startswith("-")
        flag = without_defaults(
            name=name,
            takes=None if takes in (None, 1) else str(takes),
            required=takes not in ("?", "*") if is_word else bool(options.get("required")),
            number={int: "int", float: "float"}.get(options.get("type", str)),
            choices=list(options.get("choices") or []),
        )
        assert flag.get("takes") in (None, "0", "2", "?", "*", "+"), flag
        self.flags.append(flag)


def flags_of(table: dict[str, Any], shapes: Shapes) -> list[Record]:
    found: dict[str, Record] = {}
    for argument in table.values():
        recorder = Recorder()
        argument.add_to_parser(recorder)
        for flag in recorder.flags:
            model = getattr(argument, "argument_model", None)
            if type(argument).__name__ in PLAIN_FLAGS:
                flag |= {"member": argument._serialized_name, "shape": shapes.add(model)}
            elif type(argument).__name__ == "CustomArgument" and model and model.type_name == "integer":
                flag["shape"] = shapes.add(model)
            found[flag["name"]] = flag
    return list(found.values())


def paging_of(session: Any, model: Any, table: dict[str, Any]) -> Record | None:
    config = paginate.get_paginator_config(session, model.service_model.service_name, model.name)
    if config is None:
        return None
    own = {botocore.xform_name(member, "-") for member in model.input_shape.members}
    return without_defaults(
        results=as_list(config["result_key"]),
        kept=as_list(config.get("non_aggregate_keys")),
        tokens=as_list(config["input_token"]),
        limit=config.get("limit_key"),
        flags=[
            f"--{name}" for name in ("starting-token", "page-size", "max-items") if name in table and name not in own
        ],
    )


def operation(session: Any, command: Any, shapes: Shapes) -> Record:
    model = command._operation_model
    table = command.arg_table
    event = f"before-building-argument-table-parser.{command._parent_name}.{command.name}"
    session.emit(event, argument_table=table, args=[], session=session)
    flags = flags_of(table, shapes)
    caller = command._operation_caller
    record: Record = {"kind": "operation", "flags": flags, "operation": model.name}
    if model.input_shape is not None:
        # A flag with code of its own may fill in any member.
        is_plain = all(type(argument).__name__ in PLAIN_FLAGS | NEUTRAL_FLAGS for argument in table.values())
        known = {flag.get("member") for flag in flags if is_plain or flag.get("required")}
        needs = [
            name
            for name in model.input_shape.required_members
            if name in known
            and not model.input_shape.members[name].metadata.get("idempotencyToken")
            and (shapes.service, name) not in FILLED_MEMBERS
        ]
        record |= without_defaults(input=shapes.add(model.input_shape), needs=needs)
    if type(caller).__name__ == "WaiterCaller":
        waiters = session.get_waiter_model(model.service_model.service_name)
        errors = [rule for rule in waiters.get_waiter(caller._waiter_name).acceptors if rule.matcher == "error"]
        states = ("success", "retry", "failure")
        codes = {state: [rule.expected for rule in errors if rule.state == state] for state in states}
        named = {state: [code for code in found if isinstance(code, str)] for state, found in codes.items()}
        record["waiter"] = without_defaults(name=caller._waiter_name, **named)
    elif type(caller) is clidriver.CLIOperationCaller:
        if (shapes.service, model.name) in REWRITTEN_OUTPUTS:
            record["output"] = shapes.add_unnamed("document")
        else:
            output = model.output_shape
            record["output"] = shapes.add(output) if output else shapes.add_unnamed({"structure": {}})
        record |= without_defaults(paging=paging_of(session, model, table))
    return record


def walk(session: Any, command: Any, words: list[str], shapes: Shapes, found: dict[str, Record]) -> None:
    if type(command).__name__ == "LazyCommand":
        command = command._resolve()
    call = type(command).__call__
    children: dict[str, Any] = {}
    if call is clidriver.ServiceOperation.__call__:
        record = operation(session, command, shapes)
    elif call is clidriver.ServiceCommand.__call__:
        children = command.subcommand_table
        record = {"kind": "service"}
    else:
        assert call is commands.BasicCommand.__call__, f"{words} reads its arguments in a way of its own"
        # `s3 sync` gets some of its flags while its subcommands are listed.
        children = command.subcommand_table
        is_group = children and "_raise_usage_error" in inspect.getsource(command._run_main)
        record = {"kind": "group" if is_group else "custom", "flags": flags_of(command.arg_table, shapes)}
    found[" ".join(words)] = record
    for name, child in children.items():
        walk(session, child, [*words, name], shapes, found)


def pack(shapes: Shapes, found: dict[str, Record]) -> bytes:
    lines = [f"#\t{line}\n" for line in shapes.lines] + [f"{key}\t{compact(found[key])}\n" for key in sorted(found)]
    return zlib.compress("".join(lines).encode(), 9)


def main(target: Path) -> None:
    gc.disable()
    driver = clidriver.create_clidriver()
    shapes = Shapes("aws")
    packed = {"aws": pack(shapes, {"aws": {"kind": "group", "flags": flags_of(driver.arg_table, shapes)}})}
    for name in sorted(driver.subcommand_table):
        # Each command table leaves handlers in its session, which slow the next one down.
        driver = clidriver.create_clidriver()
        shapes = Shapes(name)
        found: dict[str, Record] = {}
        walk(driver.session, driver.subcommand_table[name], [name], shapes, found)
        packed[name] = pack(shapes, found)
        gc.collect()
    contents = "".join(f"{name} {len(data)}\n" for name, data in packed.items())
    target.write_bytes(f"{awscli.__version__}\n{contents}\n".encode() + b"".join(packed.values()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
