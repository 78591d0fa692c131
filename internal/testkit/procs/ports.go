package procs

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
)

// Ports come from below the range that systems give to outgoing connections, so
// that none is taken while its node is down.
const (
	firstPort  = 12000
	blockSize  = 4
	blockCount = 4000
)

// Ports is a run of loopback ports. Listening on the first keeps other
// clusters, in any process, away from the rest.
type Ports struct {
	claim net.Listener
	first int
}

// ClaimPorts finds free ports, and keeps them until Release.
func ClaimPorts() (Ports, error) {
	for range 100 {
		block := Ports{first: firstPort + blockSize*rand.IntN(blockCount)}
		var err error
		if block.claim, err = net.Listen("tcp", block.Addr(0)); err != nil {
			continue
		}
		if block.isFree() {
			return block, nil
		}
		block.Release()
	}
	return Ports{}, errors.New("found no free ports on 127.0.0.1")
}

// Addr is the address of the port at an offset from 1 to 3.
func (b Ports) Addr(offset int) string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(b.first+offset))
}

func (b Ports) isFree() bool {
	for offset := 1; offset < blockSize; offset++ {
		tcp, err := net.Listen("tcp", b.Addr(offset))
		if err != nil {
			return false
		}
		_ = tcp.Close()
		udp, err := net.ListenPacket("udp", b.Addr(offset))
		if err != nil {
			return false
		}
		_ = udp.Close()
	}
	return true
}

// Release lets others have the ports.
func (b Ports) Release() { _ = b.claim.Close() }
