// Package plural makes words agree with a count.
package plural

import "fmt"

// Of returns the form that agrees with n.
func Of[N int | int64 | uint64](n N, one, many string) string {
	if n == 1 {
		return one
	}
	return many
}

// Count returns n and the form that agrees with it, such as "1 copy" or "3 copies".
func Count[N int | int64 | uint64](n N, one, many string) string {
	return fmt.Sprintf("%d %s", n, Of(n, one, many))
}
