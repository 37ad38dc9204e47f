// Package ginkgo pins the version of Ginkgo that the selftests use. They copy go.mod and go.sum into their fixtures.
package ginkgo

import _ "github.com/onsi/ginkgo/v2" // Keeps it in go.mod.
