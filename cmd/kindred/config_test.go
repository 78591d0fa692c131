package main

import "testing"

func TestConfigChoosesTheConcurrency(t *testing.T) {
	p := newTypist(t)
	p.fails("kindred config --concurrency pessimistic", "needs --mode firestore")
	p.fails("kindred config --concurrency hopeful", "neither pessimistic nor optimistic")
	p.prints("kindred config --mode firestore", "pessimistic")
	p.prints("kindred status", "firestore mode, pessimistic concurrency")
	p.prints("kindred config --concurrency optimistic", "optimistic")
	p.prints("kindred config --mode firestore", "optimistic")
	p.prints("kindred config --concurrency pessimistic", "pessimistic")
	p.prints("kindred config --mode classic", "optimistic")
	p.prints("kindred config --mode firestore --concurrency optimistic", "optimistic")
}
