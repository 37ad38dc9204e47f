package maker

import "strings"

// remediation is the command that creates what a failed one lacked, or nil if no rule applies.
func remediation(args Args, failure *CommandError, region string) Args {
	if failure == nil {
		return nil
	}
	group, bucket := args.value("--log-group-name"), args.value("--bucket")
	switch operation, code := args.Operation(), failure.Code(); {
	case operation == "logs create-log-stream" && code == "ResourceNotFoundException" && group != "":
		return Args{"logs", "create-log-group", "--log-group-name", group}
	case strings.HasPrefix(operation, "s3api put-") && code == "NoSuchBucket" && bucket != "":
		return withBucketLocation(Args{"s3api", "create-bucket", "--bucket", bucket}, region)
	}
	return nil
}
