package tcpnet

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/memberlist"

	"github.com/kindred-db/kindred/internal/peer"
)

// versionRange is the versions of the peer protocol that a node can speak.
type versionRange struct{ Min, Max uint16 }

var spokenVersions = versionRange{Min: 2, Max: 2}

const (
	maxCard   = memberlist.MetaMaxSize
	laneCount = int(peer.LaneCount)
)

// card is one statement that a node made of itself.
type card struct {
	peer.Member
	// Run tells one start of the node from another. It is the time of the start,
	// which orders hearsay; a wrong clock is put right by the next handshake.
	Run int64 `json:"Run"`
	// Edition counts the announcements of a run.
	Edition int `json:"Edition"`
}

func (c card) newerThan(old card) bool {
	return c.Run > old.Run || (c.Run == old.Run && c.Edition > old.Edition)
}

func (c card) encode() []byte { return mustJSON(c) }

func mustJSON[T card | hello](v T) []byte {
	b, err := json.Marshal(v)
	if err != nil {
		panic(err) // neither type holds anything that JSON refuses
	}
	return b
}

// hello is what each end of a connection says first, the dialler before the other.
// An end that refuses still says its own, so that both can log the cause.
type hello struct {
	From card `json:"From"`
	// To is the node that the dialler wants, or zero for whoever is there.
	To peer.NodeID `json:"To"`
	// Lane is what the connection will carry. With none it is only a greeting.
	Lane *peer.Lane `json:"Lane,omitempty"`
	// Proof shows that the speaker has the cluster's key, if there is one.
	Proof []byte `json:"Proof,omitempty"`
}

// proof is of use only to one node on one TLS connection, so nobody can repeat another's.
func (n *Network) proof(c *conn, speaker peer.NodeID) []byte {
	if n.config.GossipKey == nil {
		return nil
	}
	mac := hmac.New(sha256.New, n.config.GossipKey)
	if secured, ok := c.Conn.(*tls.Conn); ok {
		state := secured.ConnectionState()
		session, _ := state.ExportKeyingMaterial("EXPORTER-kindred-hello", nil, sha256.Size) // It fails only below TLS 1.3, and then at both ends.
		mac.Write(session)
	}
	mac.Write([]byte(speaker.String()))
	return mac.Sum(nil)
}

// preamble comes before a hello, and is the same in every version.
type preamble struct {
	Magic    [7]byte
	Versions versionRange
	Size     uint16
}

var magic = [7]byte([]byte("kindred"))

// refusal is a handshake that failed for a reason that the operator should hear.
type refusal struct{ error }

func refusef(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

func isRefusal(err error) bool { return errors.As(err, &refusal{}) }

func writeHello(w io.Writer, ours versionRange, h hello) error {
	body := mustJSON(h)
	message, err := binary.Append(nil, binary.BigEndian, preamble{magic, ours, uint16(len(body))})
	if err == nil {
		_, err = w.Write(append(message, body...))
	}
	return err
}

func readHello(r io.Reader, ours versionRange) (h hello, err error) {
	var p preamble
	if err := binary.Read(r, binary.BigEndian, &p); err != nil {
		return h, err
	}
	if p.Magic != magic {
		return h, refusef("it does not speak Kindred's peer protocol; is that a peer port?")
	}
	body := make([]byte, p.Size)
	if _, err := io.ReadFull(r, body); err != nil {
		return h, err
	}
	if theirs := p.Versions; theirs.Min > ours.Max || theirs.Max < ours.Min {
		return h, refusef("it speaks peer protocol versions %d to %d, and this node %d to %d; upgrade the older one",
			theirs.Min, theirs.Max, ours.Min, ours.Max)
	}
	if err := json.Unmarshal(body, &h); err != nil || h.From.ID == 0 || (h.Lane != nil && int(*h.Lane) >= laneCount) {
		return h, refusef("its handshake is malformed")
	}
	return h, nil
}
