// Package e2e holds only tests, which meet Kindred as its users do: through
// Google's client, on real processes and on real storage.
package e2e
