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

// portBlock is a run of loopback ports. Listening on the first keeps other
// clusters, in any process, away from the rest.
type portBlock struct {
	claim net.Listener
	first int
}

func claimPorts() (portBlock, error) {
	for range 100 {
		block := portBlock{first: firstPort + blockSize*rand.IntN(blockCount)}
		var err error
		if block.claim, err = net.Listen("tcp", block.addr(0)); err != nil {
			continue
		}
		if block.isFree() {
			return block, nil
		}
		block.release()
	}
	return portBlock{}, errors.New("found no free ports on 127.0.0.1")
}

func (b portBlock) addr(offset int) string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(b.first+offset))
}

func (b portBlock) isFree() bool {
	for offset := 1; offset < blockSize; offset++ {
		tcp, err := net.Listen("tcp", b.addr(offset))
		if err != nil {
			return false
		}
		_ = tcp.Close()
		udp, err := net.ListenPacket("udp", b.addr(offset))
		if err != nil {
			return false
		}
		_ = udp.Close()
	}
	return true
}

func (b portBlock) release() { _ = b.claim.Close() }
