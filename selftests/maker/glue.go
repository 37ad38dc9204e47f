package maker

import "slices"

// glue rewrites a command that failed in a well-known way. It returns nil if no rule applies.
func glue(args Args, failure *CommandError, region string) Args {
	if failure == nil {
		return nil
	}
	switch operation, code := args.Operation(), failure.Code(); {
	case operation == "s3api create-bucket" && code == "IllegalLocationConstraintException":
		return withBucketLocation(args, region)
	case operation == "ec2 run-instances" && code == "InvalidParameterCombination":
		// In a subnet, groups must be given by id.
		return renameFlag(args, "--security-groups", "--security-group-ids")
	}
	return nil
}

func withBucketLocation(args Args, region string) Args {
	if region == "us-east-1" { // the one region that S3 refuses to have named
		return args
	}
	return append(slices.Clone(args), "--create-bucket-configuration", "LocationConstraint="+region)
}

func renameFlag(args Args, from, to string) Args {
	for index, word := range args {
		if flag, _ := args.flagAt(index); flag == from {
			renamed := slices.Clone(args)
			renamed[index] = to + word[len(from):]
			return renamed
		}
	}
	return nil
}
