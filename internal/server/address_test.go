package server

import "testing"

func TestANodeIsKnownByAnAddressThatCanBeDialled(t *testing.T) {
	for _, c := range []struct{ listening, peerAddr, want string }{
		{"[::]:8081", "n1.peers:7081", "n1.peers:8081"},
		{"0.0.0.0:8081", "[2001:db8::9]:7081", "[2001:db8::9]:8081"},
		{"192.0.2.1:8081", "192.0.2.9:7081", "192.0.2.1:8081"},
		{"[::]:8081", "node0", "[::]:8081"},
	} {
		if got := dialable(c.listening, c.peerAddr); got != c.want {
			t.Errorf("listening on %s, with peers dialling %s: got %s, want %s", c.listening, c.peerAddr, got, c.want)
		}
	}
}
