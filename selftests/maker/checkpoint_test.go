package maker

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
)

var (
	createVPC    = step("ec2 create-vpc", "VPC_ID", "$.Id")
	createSubnet = step("ec2 create-subnet --vpc-id <VPC_ID>")
	vpcCreated   = reply{stdout: `{"Id": "vpc-1"}`}
)

func checkpointFile() string {
	return filepath.Join(os.Getenv("HOME"), ".maker", "checkpoints", "web.json")
}

func checkpointText(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile(checkpointFile())
	wantError(t, err, "")
	return string(text)
}

func TestCheckpointIsPrivateJSON(t *testing.T) {
	_, err := newWorld(t, []reply{vpcCreated}).run(createVPC)
	wantError(t, err, "")
	var saved map[string]any
	wantError(t, json.Unmarshal([]byte(checkpointText(t)), &saved), "")
	wantEqual[any](t, "updatedAt", saved["updatedAt"], "2030-01-02T03:04:05Z")
	wantEqual[any](t, "bindings", saved["bindings"], map[string]any{"VPC_ID": "vpc-1"})
	info, err := os.Stat(checkpointFile())
	wantError(t, err, "")
	wantEqual(t, "mode", info.Mode(), 0o600)
}

func TestCheckpointIsReplacedAtomically(t *testing.T) {
	w := newWorld(t, []reply{vpcCreated})
	_, err := w.run(createVPC)
	wantError(t, err, "")
	before := checkpointText(t)
	reader, err := os.Open(checkpointFile())
	wantError(t, err, "")
	_, err = w.run(createVPC, createSubnet)
	wantError(t, err, "")
	seen, err := io.ReadAll(reader)
	wantError(t, errors.Join(err, reader.Close()), "")
	wantEqual(t, "what an earlier reader sees", string(seen), before)
	files, err := os.ReadDir(filepath.Dir(checkpointFile()))
	wantError(t, err, "")
	wantEqual(t, "files", len(files), 1)
}

func TestResumeSkipsFinishedSteps(t *testing.T) {
	w := newWorld(t, []reply{vpcCreated, fails("ValidationError", "no"), succeeds})
	report, err := w.run(createVPC, createSubnet, step("s3 ls"))
	wantError(t, err, "ValidationError")
	wantEqual(t, "first run", outcomes(report), []Outcome{Ran, Failed})
	report, err = w.run(createVPC, createSubnet, step("s3 ls"))
	wantError(t, err, "")
	wantEqual(t, "second run", outcomes(report), []Outcome{Resumed, Ran, Ran})
	wantEqual(t, "its calls", w.aws.calls[2:], []string{"ec2 create-subnet --vpc-id vpc-1", "s3 ls"})
}

func TestStepWithUnusableOutputIsNotRepeated(t *testing.T) {
	w := newWorld(t, []reply{succeeds})
	_, err := w.run(createVPC, createSubnet)
	wantError(t, err, "binding <VPC_ID>")
	_, err = w.run(createVPC, createSubnet)
	wantError(t, err, "unbound placeholder <VPC_ID>")
	wantEqual(t, "calls", w.aws.calls, []string{"ec2 create-vpc"})
}

func TestUnusableCheckpointStopsTheRun(t *testing.T) {
	const fresh = `{"updatedAt": "2030-01-01T00:00:00Z", "bindings": {}, `
	for _, c := range []struct{ name, text, err string }{
		{"empty", "", "unexpected end"},
		{"truncated", fresh, "unexpected end"},
		{"no fields", "{}", "it lacks"},
		{"stale", `{"updatedAt": "2029-12-01T00:00:00Z", "bindings": {}, "done": []}`, "stale"},
		{"another region", fresh + `"region": "us-east-1", "done": []}`, `region "us-east-1"`},
		{"another plan", fresh + `"region": "eu-west-1", "done": ["0"]}`, "has changed"},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t, []reply{vpcCreated})
			wantError(t, replaceFile(checkpointFile(), []byte(c.text)), "")
			_, err := w.run(createVPC)
			wantError(t, err, c.err)
			wantEqual(t, "is ErrCheckpoint", errors.Is(err, ErrCheckpoint), true)
			wantEqual(t, "calls", w.aws.calls, nil)
			wantEqual(t, "file", checkpointText(t), c.text)
		})
	}
}
