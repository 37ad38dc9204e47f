"""Makes up responses and errors, both as a rule gives them and as a service sends them."""

import importlib
import json
from collections.abc import Iterator
from random import Random
from typing import Any
from xml.sax.saxutils import escape

from cases import Case

clidriver = importlib.import_module("awscli.clidriver")

COMMANDS = [
    "ec2 describe-instances",
    "ec2 describe-vpcs",
    "ec2 create-vpc",
    "rds describe-db-instances",
    "iam list-roles",
    "sts get-caller-identity",
    "elbv2 describe-load-balancers",
    "s3api list-objects-v2 --bucket b",
    "ecs describe-services --services s",
    "logs describe-log-groups",
    "dynamodb scan --table-name web",
    "lambda list-functions",
    "ssm get-parameters --names a",
]
TEXTS = [
    *["web", "vpc-1", "running", "", " padded ", "123456789012", "1.5", "1e3", "true", "no", "null", "~", "2030-01-02"],
    *["arn:aws:iam::123456789012:role/web", "a: b", "a #b", "- a", "*", "it's", 'a "b"', "né 東京", "a\tb", "a\\b"],
    *[
        "two\nlines\n",
        "a\n  b",
        '{"a": [1]}',
        "many words " * 12 + "end",
        "'quoted' " * 14,
        "tab\t" + "and words " * 12,
    ],
]
# LIST is a list of structures, and A and B are members of those.
QUERIES = [
    "LIST[].A",
    "LIST[*].[B, A]",
    "LIST[].{Z: A, Y: B}",
    "LIST[0]",
    "LIST[-1].A || 'none'",
    "LIST[?A == `web` || B != null].A | [0]",
    "LIST[?!A && B]",
    "LIST[?to_string(A) > 'm'].B",
    "LIST[::-1].A",
    "LIST[1:].*",
    "LIST[].*[]",
    "length(LIST)",
    "length(LIST[0].A)",
    "sort_by(LIST, &to_string(A))[-1].[A, B]",
    "max_by(LIST, &length(keys(@))).A",
    "join(', ', LIST[].to_string(A))",
    "LIST[?contains(to_string(B), 'e') || starts_with(type(A), 'n')].A",
    '{n: avg(LIST[].length(@)), s: sum(LIST[].length(@)), m: merge(LIST[0], `{"a": 1e16}`)}',
    "map(&not_null(A, B, `1.0`), LIST) | reverse(@)",
    "[sort(keys(@)), LIST[].to_number(A), to_array(LIST[0].B)]",
    "LIST[0].Missing",
]
ERRORS = [
    ("ec2 create-vpc", "VpcLimitExceeded"),
    ("ec2 create-vpc", "RequestLimitExceeded"),
    ("ec2 create-vpc --cli-error-format json", "VpcLimitExceeded"),
    ("ec2 wait vpc-available", "InvalidVpcID.NotFound"),
    ("ec2 wait nat-gateway-deleted", "NatGatewayNotFound"),
    ("rds describe-db-instances", "AccessDenied"),
    ("iam list-saml-providers", "AccessDenied"),
    ("ecr get-login-password", "AccessDeniedException"),
    ("logs describe-log-groups", "ThrottlingException"),
    ("s3api list-buckets", "AccessDenied"),
    ("s3 ls", "AccessDenied"),
    ("s3 ls s3://bucket", "NoSuchBucket"),
    ("s3 cp note.txt s3://bucket/folder/", "AccessDenied"),
    ("s3 mv note.txt s3://bucket", "AccessDenied"),
    ("s3 cp s3://bucket/a a", "400"),
    ("s3 sync s3://bucket s3://other", "AccessDenied"),
    ("s3 rm s3://bucket/a", "AccessDenied"),
    ("s3 mb s3://bucket", "BucketAlreadyExists"),
    ("s3 rb s3://bucket", "BucketNotEmpty"),
]
DEEPEST = 5


def is_plain(name: str, shape: Any) -> bool:
    """Whether a member is in the body, asks for no next page, and is printed as it is sent."""
    pages = ("token", "marker", "truncated", "evaluatedkey", "encodingtype")
    return not ("location" in shape.serialization or name.lower().endswith(pages) or shape.name == "policyDocumentType")


def response_for(random: Random, shape: Any, depth: int = 0) -> Any:
    match shape.type_name:
        case "structure":
            names = [name for name, member in shape.members.items() if is_plain(name, member) and depth < DEEPEST]
            lists = [name for name in names if depth == 0 and shape.members[name].type_name == "list"]
            names = random.sample(names, min(len(names), 1 if shape.is_tagged_union else 6)) + lists
            return {name: response_for(random, shape.members[name], depth + 1) for name in names}
        case "list":
            return [response_for(random, shape.member, depth + 1) for _ in range(random.randrange(3) + (depth == 1))]
        case "map":
            return {key: response_for(random, shape.value, depth + 1) for key in ("b", "a")}
        case "integer" | "long":
            return random.choice([0, 7, -1, 2**40])
        case "float" | "double":
            return random.choice([1.0, 0.25, 1e-7, 1e22])
        case "boolean":
            return random.random() < 0.5
        case "timestamp":
            return random.choice(["2030-01-02T03:04:05Z", "2030-01-02T03:04:05.250Z", "2030-01-02T03:04:05+01:00"])
        case "blob":
            return "aGk="
    return random.choice(TEXTS)


def as_xml(name: str, shape: Any, value: Any) -> str:
    if shape.type_name == "structure":
        members = ((shape.members[key], key) for key in value)
        inside = "".join(as_xml(member.serialization.get("name", key), member, value[key]) for member, key in members)
    elif shape.type_name == "list":
        if shape.serialization.get("flattened"):
            return "".join(as_xml(name, shape.member, item) for item in value)
        inside = "".join(as_xml(shape.member.serialization.get("name", "member"), shape.member, item) for item in value)
    else:
        inside = escape(value) if isinstance(value, str) else json.dumps(value)
    return f"<{name}>{inside}</{name}>"


def without_empty_flat_lists(shape: Any, value: Any) -> Any:
    """XML has no way to send one."""
    if shape.type_name == "list":
        return [without_empty_flat_lists(shape.member, item) for item in value]
    if shape.type_name != "structure":
        return value
    kept = (key for key in value if value[key] != [] or not shape.members[key].serialization.get("flattened"))
    return {key: without_empty_flat_lists(shape.members[key], value[key]) for key in kept}


def query_for(random: Random, response: dict[str, Any]) -> list[str]:
    lists = [key for key, value in response.items() if isinstance(value, list) and value and isinstance(value[0], dict)]
    if not lists or random.random() < 0.25:
        return []
    name = random.choice(lists)
    first, second = random.choices(list(response[name][0]) or ["Missing"], k=2)
    query = random.choice(QUERIES).replace("LIST", "\0").replace("A", "\1").replace("B", "\2")
    return ["--query", query.translate({0: name, 1: first, 2: second})]


def generated(random: Random, count: int) -> Iterator[Case]:
    services = clidriver.create_clidriver().subcommand_table
    for _ in range(count):
        args = random.choice(COMMANDS).split()
        command = services[args[0]].subcommand_table[args[1]]
        shape = command._operation_model.output_shape
        response = without_empty_flat_lists(shape, response_for(random, shape))
        if "json" in command._operation_model.service_model.protocol:
            body = json.dumps(response)
        elif wrapper := shape.serialization.get("resultWrapper"):
            body = f"<Response>{as_xml(wrapper, shape, response)}</Response>"
        else:
            body = as_xml("Response", shape, response)
        args += [*query_for(random, response), "--output", random.choice(["json", "text", "yaml"])]
        if "max-items" in command.arg_table and random.random() < 0.25:
            args += random.choice([["--max-items", "1"], ["--no-paginate"]])
        yield Case(args, {"json": json.dumps(response)}, 200, body)


def errors() -> Iterator[Case]:
    for line, code in ERRORS:
        args = line.split()
        # A response to HEAD has no body, so its message is its status's name.
        message = "Bad Request" if code == "400" else "No, thank you."
        error = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
        bodies = {
            "ec2": f"<Response><Errors>{error}</Errors></Response>",
            "rds iam": f"<ErrorResponse>{error}</ErrorResponse>",
            "ecr logs": json.dumps({"__type": code, "message": message}),
            "s3 s3api": error,
        }
        body = next(body for services, body in bodies.items() if args[0] in services.split())
        yield Case(args, {"aws_error": code, "message": message}, 400, body)
