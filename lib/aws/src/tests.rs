//! Cases that `./check.sh aws` has compared with the real CLI, kept where no CLI is needed.

use crate::{Call, Context, Json, Unprintable};

/// Arguments are split at spaces, and `·` is a space within one.
fn read(line: &str) -> Call {
    let args: Vec<String> = line.split_whitespace().map(|arg| arg.replace('·', " ")).collect();
    Call::read(&args, &Context::default())
}

fn print(line: &str, response: &str) -> String {
    read(line).print(&Json::parse(response).unwrap(), true).unwrap()
}

#[test]
fn what_the_cli_accepts_is_accepted() {
    let lines = r#"--version
        help
        ec2 help
        ec2 create-subnet help
        --reg r ec2 --no-cli-pager create-vpc --cidr=10.0.0.0/16 --no-dry-run
        ec2 wait vpc-available --vpc-ids a b
        ec2 run-instances --count 1:2 --associate-public-ip-address --enable-api-termination
        ec2 modify-vpc-attribute --vpc-id v --enable-dns-support
        ec2 modify-instance-attribute --instance-id i --instance-type t3.micro
        ec2 authorize-security-group-ingress --protocol -1 --port -1 --cidr 192.0.2.0/24
        ec2 describe-vpcs --filters Name=tag:a,Values=b·c,d Name=e,Values=[f] --max-items 1
        ec2 describe-vpcs --query Vpcs[?Name==`web`].{a:b·c:d}
        ec2 create-subnet --cli-input-json {"VpcId":"v"}
        ec2 create-subnet --cli-input-yaml VpcId:·v
        ec2 create-subnet --generate-cli-skeleton
        ec2 create-tags --resources r --tags file://unread
        elb register-instances-with-load-balancer --load-balancer-name n --instances i-1 i-2
        cloudwatch list-metrics --dimensions Name=a,Value='b,c'
        ssm list-commands --filters key=Status,value@=file://unread
        logs filter-log-events --start-time 1_000
        cloudtrail lookup-events --start-time Jan·2nd·2030·3pm·EST
        lambda invoke --function-name f --cli-binary-format raw-in-base64-out --payload {"a":1} out
        cloudtrail lookup-events --start-time 2030-01-02·03:04:05·+0000 --end-time 2028-02-29
        lambda create-function --function-name f --role r --code S3Bucket=bbb,S3Key=k
        lambda create-function --function-name f --role r --zip-file fileb://unread
        cloudformation deploy --template-file t --stack-name s --parameter-overrides ["a"]
        s3api put-object --bucket b --key k --body [id].js
        s3 cp --recursive a s3://b --exclude *
        s3 sync a s3://b --delete --size-only
        s3 rm -- -odd
        s3 ls
        s3 mb s3://b --tags a b
        configure
        configure set region r
        ecr get-login-password"#;
    for line in lines.lines() {
        assert_eq!(read(line).refusal(), None, "{line}");
    }
}

#[test]
fn what_the_cli_refuses_is_refused_with_the_cause() {
    let cases = [
        ("", 252, "required: command"),
        ("lamda list-functions", 252, "no command `lamda`; did you mean `lambda`?"),
        ("ec2", 252, "required: operation"),
        ("ec2 wait", 252, "too few arguments"),
        ("ec2 wait vpc-ready", 252, "no subcommand `vpc-ready`"),
        ("ec2 create-subnet", 252, "required: --vpc-id"),
        ("ec2 create-subnet --vpcid v", 252, "no flag `--vpcid`; did you mean `--vpc-id`?"),
        ("ec2 create-subnet --vpc-id", 252, "expected one argument"),
        ("ec2 create-subnet --vpc-id v --ipv6 x", 252, "ambiguous option"),
        ("ec2 create-subnet --cli-input-json {}", 252, "Missing required parameter in input"),
        (r#"ec2 create-subnet --cli-input-j {"VpcId":"v"}"#, 252, "required: --vpc-id"),
        ("route53 list-hosted-zones --max-items few", 255, "in --max-items"),
        ("ec2 create-vpc --dry-run true", 252, "Unknown options: true"),
        ("ec2 create-vpc --output jsno", 252, "did you mean `json`?"),
        ("ec2 create-volume --size big", 255, "invalid literal for int()"),
        ("ec2 describe-vpcs --filters name=a", 252, "\"name\"; did you mean `Name`?"),
        ("ec2 describe-vpcs --filters Name=a,Name=b", 252, "Second instance of key"),
        ("ec2 describe-vpcs --filters Name", 252, "Expected: '=', received: 'EOF'"),
        ("ec2 describe-vpcs --filters [{Name:1}]", 252, "Invalid JSON: Expecting property name"),
        (r#"ec2 describe-vpcs --filters [{"Values":"a"}]"#, 252, "Invalid type"),
        ("ec2 describe-vpcs --query Vpcs[", 252, "Incomplete expression"),
        ("ec2 describe-vpcs --query lenght(Vpcs)", 255, "Unknown function: lenght()"),
        ("ec2 describe-vpcs --max-results 5 --max-items 1", 252, "Cannot specify --no-paginate"),
        ("ec2 authorize-security-group-ingress --port 80,443", 252, "port parameter"),
        ("sts assume-role --role-arn a --role-session-name ss", 252, "valid min length: 20"),
        ("cloudtrail lookup-events --start-time yesterday", 252, "timestamp-string"),
        (r#"lambda invoke --function-name f --payload {"a":1} out"#, 255, "raw-in-base64-out"),
        ("lambda invoke --function-name f", 252, "required: outfile"),
        ("cloudtrail lookup-events --start-time 2030-01-02·03:04:05·+0000·UTC", 252, "StartTime"),
        ("cloudtrail lookup-events --start-time 2030-02-30T00:00:00Z", 252, "StartTime"),
        ("lambda create-function --function-name f --role r", 252, "\"Code\""),
        ("lambda create-function --function-name f --role r --code S3Ky=k", 252, "`S3Key`?"),
        ("lambda update-function-code --function-name f --zip-file file.zip", 252, "fileb://"),
        ("cloudformation deploy --template-file file://t --stack-name s", 255, "plain path"),
        ("cloudformation deploy --template-file t --stack-name s --tags a", 255, "Key=Value"),
        ("s3api put-object --bucket b --key k --body file://a", 252, "must be a path"),
        ("s3api head-bucket --bucket files/a", 252, "Invalid bucket name"),
        ("s3 cp a b", 252, "Invalid argument type"),
        ("s3 ls --recursve", 252, "did you mean `--recursive`?"),
        ("s3api head-bucket --bucket s3://b", 252, "Invalid bucket name"),
    ];
    for (line, exit, words) in cases {
        let call = read(line);
        let refusal = call.refusal().unwrap_or_else(|| panic!("{line} is accepted"));
        assert!(refusal.exit == exit && refusal.reason.contains(words), "{line}: {refusal:?}");
    }
}

#[test]
fn a_response_is_printed_as_the_cli_holds_it() {
    let objects = r#"{"KeyCount": 2, "Contents": [{"Size": 1, "Key": "a", "LastModified": 1.5},
        {"Key": "b", "LastModified": "2030-01-02T03:04:05.000Z"}]}"#;
    let cases = [
        ("--query Contents[0].keys(@) --output text", "Key\tLastModified\tSize\n"),
        (
            "--query Contents[].LastModified --output yaml",
            "- '1970-01-01T00:00:01.500000+00:00'\n- '2030-01-02T03:04:05+00:00'\n",
        ),
        ("--query KeyCount", "null\n"),
        ("--query KeyCount --no-paginate", "2\n"),
        ("--query Contents[::-1].[Key,Size] --output text", "b\tNone\na\t1\n"),
        ("--query avg(Contents[].Size)", "1.0\n"),
        ("--query Contents[].Key --max-items 1 --output text", "a\nNone\n"),
        ("--query Contents[?Key>'a'].Key --output text", "b\n"),
    ];
    for (flags, printed) in cases {
        assert_eq!(print(&format!("s3api list-objects-v2 --bucket b {flags}"), objects), printed);
    }
    assert_eq!(print("ec2 delete-vpc --vpc-id v", "{}"), "");
    let custom = read("s3 ls").print(&Json::object([]), true);
    assert!(matches!(custom, Err(Unprintable::Unfit(why)) if why.contains("no response")));
}

#[test]
fn an_error_names_the_operation_and_ends_as_its_command_does() {
    let cases = [
        ("rds describe-db-instances", "Gone", 254, "calling the DescribeDBInstances operation: m"),
        (
            "sqs create-queue --bad",
            "Throttling",
            254,
            "CreateQueue operation (reached max retries: 2)",
        ),
        ("novel make-thing", "Gone", 254, "calling the MakeThing operation"),
        (
            "s3 cp s3://b/k .",
            "404",
            1,
            "fatal error: An error occurred (404) when calling the Head",
        ),
        (
            "ec2 wait vpc-available",
            "Gone",
            255,
            "Waiter VpcAvailable failed: An error occurred (Gone): m",
        ),
        ("ec2 wait vpc-exists", "InvalidVpcID.NotFound", 255, "Max attempts exceeded"),
        ("eks wait cluster-deleted --name a", "ResourceNotFoundException", 0, ""),
    ];
    for (line, code, exit, words) in cases {
        let failure = read(line).failure(code, "m");
        assert!(failure.exit == exit && failure.stderr.contains(words), "{line}: {failure:?}");
    }
}

#[test]
fn an_outline_is_a_response_that_fits() {
    let call = read("ec2 describe-subnets --query Subnets[0].[SubnetId,MapPublicIpOnLaunch,Tags]");
    let outline = Json::parse(&call.outline().unwrap()).unwrap();
    assert_eq!(call.print(&outline, true).unwrap(), "[\n    \"\",\n    false,\n    []\n]\n");
    assert_eq!([read("s3 ls").outline(), read("ec2 wait vpc-exists").outline()], [None, None]);
}

#[test]
fn what_is_too_deep_to_read_is_accepted() {
    let deep = |open: &str| open.repeat(100_000);
    for value in [format!("--filters {}", deep("[")), format!("--filters a={}", deep("["))] {
        assert_eq!(read(&format!("ec2 describe-vpcs {value}")).refusal(), None);
    }
    for query in [deep("("), deep("a."), deep("!"), deep("[*]")] {
        assert_eq!(read(&format!("ec2 describe-vpcs --query {query}")).refusal(), None);
    }
    let query = format!("{}@{}", "[".repeat(198), "]".repeat(198));
    assert_eq!(print(&format!("sts get-caller-identity --query {query} --output text"), "{}"), "");
}
