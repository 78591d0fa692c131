// Package drill holds tests that carry out the procedures of docs/operations.md on real processes.
package drill
