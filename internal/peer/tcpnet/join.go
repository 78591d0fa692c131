package tcpnet

import (
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxUnmetWait bounds the wait between greetings to an address where nobody answers.
	maxUnmetWait = time.Second
	// maxMetWait bounds it where somebody does: a name may yet gain or change addresses.
	maxMetWait = 15 * time.Second
	// quietJoin is how long an address may be silent before the log says so.
	quietJoin = 10 * time.Second
)

// join greets whoever is at addr, for as long as the network is open.
func (n *Network) join(addr string) {
	began, everMet := time.Now(), false
	for wait := minSeek; ; wait *= 2 {
		if err := n.greetAll(addr); err == nil {
			wait, everMet = min(max(wait, maxUnmetWait), maxMetWait), true
		} else {
			wait = min(wait, maxUnmetWait)
			if !everMet && time.Since(began) > quietJoin {
				n.warn("no node answers at a join address; still trying", addr, err)
			}
		}
		if !n.pause(wait, nil) {
			return
		}
	}
}

// greetAll shakes hands with every address of a name, and fails if none answers.
func (n *Network) greetAll(addr string) error {
	host, port, err := splitAddress(addr)
	if err != nil {
		return err
	}
	ips, err := resolve(n.closing, host)
	if err != nil {
		return err
	}
	var greetings sync.WaitGroup
	var met atomic.Bool
	failures := make([]error, len(ips))
	for i, ip := range ips {
		greetings.Go(func() {
			c, err := n.dial(n.closing, netip.AddrPortFrom(ip, port).String(), 0, nil)
			failures[i] = err
			if err == nil {
				met.Store(true)
				c.Close()
			}
		})
	}
	greetings.Wait()
	if met.Load() {
		return nil
	}
	return failures[0]
}
