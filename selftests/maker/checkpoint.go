package maker

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// Past this age, what a checkpoint lists may well be gone.
const maxCheckpointAge = 30 * 24 * time.Hour

// ErrCheckpoint means that a checkpoint exists but can't be trusted. Starting afresh would create
// everything twice, so the operator has to decide.
var ErrCheckpoint = errors.New("unusable checkpoint")

type checkpoint struct {
	UpdatedAt time.Time `json:"updatedAt"`
	Region    string    `json:"region"`
	Bindings  Bindings  `json:"bindings"`
	Done      []string  `json:"done"` // the fingerprint of each finished step, in order
}

func (s Step) fingerprint() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q", s.Args, s.Produces)))
}

// CheckpointPath is where the progress of the named plan is kept.
func CheckpointPath(plan string) (string, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return "", err
	}
	return filepath.Join(home, ".maker", "checkpoints", plan+".json"), nil
}

func loadCheckpoint(plan Plan, steps []Step, now time.Time) (checkpoint, error) {
	path, err := CheckpointPath(plan.Name)
	if err != nil {
		return checkpoint{}, err
	}
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return checkpoint{Region: plan.Region, Bindings: Bindings{}, Done: []string{}}, nil
	}
	var saved checkpoint
	if err == nil {
		err = json.Unmarshal(text, &saved)
	}
	if err == nil {
		err = saved.checkResumable(plan.Region, steps, now)
	}
	if err != nil {
		return checkpoint{}, fmt.Errorf("%w %s: %w; see what the plan has created, then repair or delete the file", ErrCheckpoint, path, err)
	}
	return saved, nil
}

func (c checkpoint) checkResumable(region string, steps []Step, now time.Time) error {
	switch {
	case c.UpdatedAt.IsZero() || c.Bindings == nil || c.Done == nil:
		return errors.New("it lacks updatedAt, bindings or done")
	case now.Sub(c.UpdatedAt) > maxCheckpointAge:
		return fmt.Errorf("it is stale, from %s", c.UpdatedAt.Format(time.DateOnly))
	case c.Region != region:
		return fmt.Errorf("it is for region %q", c.Region)
	}
	for index, done := range c.Done {
		if index >= len(steps) || steps[index].fingerprint() != done {
			return errors.New("a step has changed since it ran")
		}
	}
	return nil
}

func (c checkpoint) write(plan string) error {
	path, err := CheckpointPath(plan)
	if err != nil {
		return err
	}
	text, err := json.MarshalIndent(c, "", "  ")
	if err != nil {
		return err
	}
	return replaceFile(path, append(text, '\n'))
}

// replaceFile leaves either the old content or the new, even after a crash.
func replaceFile(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	temp, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.tmp")
	if err != nil {
		return err
	}
	_, err = temp.Write(content)
	if err = errors.Join(err, temp.Chmod(0o600), temp.Sync(), temp.Close()); err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	return nil
}
