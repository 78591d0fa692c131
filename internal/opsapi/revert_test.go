package opsapi

import (
	"testing"

	"github.com/kindred-db/kindred/internal/testkit/codectest"
)

func FuzzRevertPage(f *testing.F) {
	codectest.Wire[RevertPage]().Fuzz(f, map[string]RevertPage{
		"00":                                   {},
		"016e 0161 00 0162 01 0163 02 0164 03": {Next: []byte("n"), Steps: []RevertStep{{"a", Create}, {"b", Change}, {"c", Delete}, {"d", Spare}}},
	})
}
