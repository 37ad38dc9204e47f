package maker

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	jsonPath        = regexp.MustCompile(`^\$(\.[\w-]+|\[\d+\])*$`)
	jsonPathSegment = regexp.MustCompile(`\.[\w-]+|\[\d+\]`)
)

// parseJSONPath accepts the part of JSONPath that picks a single value: keys and indexes.
func parseJSONPath(path string) ([]string, error) {
	if !jsonPath.MatchString(path) {
		return nil, fmt.Errorf("JSONPath %q must look like $.Instances[0].InstanceId", path)
	}
	return jsonPathSegment.FindAllString(path, -1), nil
}

func extract(document, path string) (string, error) {
	segments, err := parseJSONPath(path)
	if err != nil {
		return "", err
	}
	decoder := json.NewDecoder(strings.NewReader(document))
	decoder.UseNumber() // as a float, an account number would print with an exponent
	var node any
	if err := decoder.Decode(&node); err != nil {
		return "", fmt.Errorf("output is not JSON: %w", err)
	}
	for _, segment := range segments {
		if node = child(node, segment); node == nil {
			return "", fmt.Errorf("output has nothing at %s of %s", segment, path)
		}
	}
	switch node.(type) {
	case string, json.Number, bool:
		return fmt.Sprint(node), nil
	}
	return "", fmt.Errorf("%s is not a string, number or boolean", path)
}

func child(node any, segment string) any {
	switch parent := node.(type) {
	case map[string]any:
		if key, isKey := strings.CutPrefix(segment, "."); isKey {
			return parent[key]
		}
	case []any:
		if index, err := strconv.Atoi(strings.Trim(segment, "[]")); err == nil && index < len(parent) {
			return parent[index]
		}
	}
	return nil
}
