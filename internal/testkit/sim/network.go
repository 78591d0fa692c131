package sim

import (
	"cmp"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/peer"
)

// Weather is what a network does to every frame.
type Weather struct {
	// Delay is the longest that a frame usually takes.
	Delay time.Duration
	// Loss, Repeat and Straggle are the chances that a frame is dropped, comes
	// twice, or comes so late that later ones overtake it.
	Loss, Repeat, Straggle float64
}

// Frame is a frame on its way. Hosts are numbered by whoever plugs them in.
type Frame struct {
	From, To int
	Lane     peer.Lane
	Data     []byte
	// Deliver delivers the frame now, so that a Filter can hold one back.
	Deliver func()
}

// Network joins a world's hosts.
type Network struct {
	Weather Weather
	// Bandwidth, in bytes a second, is shared by the lanes from one host to another. Zero is no limit.
	Bandwidth int
	// Sent counts the bytes of all frames.
	Sent int
	// Filter, if set, sees each frame as it is sent, and says whether it goes on.
	Filter func(Frame) bool

	world *World
	ports []*Port
	cut   map[[2]int]bool
	slow  map[[2]int]time.Duration
	// arrival is when the latest orderly frame on a route arrives.
	arrival map[route]time.Duration
	// freeAt is when it will have left.
	freeAt map[route]time.Duration
}

type route struct {
	from, to int
	lane     peer.Lane
}

// NewNetwork returns a quick and faultless network.
func (w *World) NewNetwork() *Network {
	return &Network{
		Weather: Weather{Delay: 300 * time.Microsecond}, world: w, cut: map[[2]int]bool{}, slow: map[[2]int]time.Duration{},
		arrival: map[route]time.Duration{}, freeAt: map[route]time.Duration{},
	}
}

// Cut drops the frames from one host to another.
func (n *Network) Cut(from, to int) { n.cut[[2]int{from, to}] = true }

// Sever cuts both directions.
func (n *Network) Sever(a, b int) {
	n.Cut(a, b)
	n.Cut(b, a)
}

// Slow adds to the time that frames take from one host to another.
func (n *Network) Slow(from, to int, delay time.Duration) { n.slow[[2]int{from, to}] = delay }

// Heal mends every link that is cut or slow.
func (n *Network) Heal() {
	clear(n.cut)
	clear(n.slow)
}

// Port is a process's peer.Network.
type Port struct {
	network *Network
	process *Process
	host    int
	self    peer.Member
	receive peer.Receiver
}

// Plug connects a process on a host, in place of any earlier one there.
func (n *Network) Plug(host int, p *Process) *Port {
	for len(n.ports) <= host {
		n.ports = append(n.ports, nil)
	}
	n.ports[host] = &Port{network: n, process: p, host: host}
	return n.ports[host]
}

func (p *Port) open() bool { return p != nil && p.receive != nil && !p.process.dead }

// Start implements peer.Network.
func (p *Port) Start(self peer.Member, receive peer.Receiver) error {
	p.self, p.receive = self, receive
	return nil
}

// Announce implements peer.Network.
func (p *Port) Announce(self peer.Member) { p.self = self }

// Close implements peer.Network.
func (p *Port) Close() error {
	p.receive = nil
	return nil
}

// Members implements peer.Network.
func (p *Port) Members() (members []peer.Member) {
	for _, other := range p.network.ports {
		if other.open() && !p.network.cut[[2]int{other.host, p.host}] {
			members = append(members, other.self)
		}
	}
	slices.SortFunc(members, func(a, b peer.Member) int { return cmp.Compare(a.ID, b.ID) })
	return members
}

// Send implements peer.Network.
func (p *Port) Send(to peer.NodeID, lane peer.Lane, data []byte) {
	n, w, from := p.network, p.network.world, p.self.ID
	host := slices.IndexFunc(n.ports, func(other *Port) bool { return other != nil && other.self.ID == to })
	if !p.open() || host < 0 {
		return
	}
	var deliver func()
	deliver = func() {
		switch target := n.ports[host]; {
		case !target.open() || target.self.ID != to:
		case target.process.thawAt > w.now:
			w.After(target.process.thawAt-w.now, deliver)
		case lane != peer.Heartbeats && target.process.busyUntil > w.now:
			w.After(target.process.busyUntil-w.now, deliver)
		default:
			target.receive(from, lane, data)
		}
	}
	n.Sent += len(data)
	if n.cut[[2]int{p.host, host}] || (n.Filter != nil && !n.Filter(Frame{p.host, host, lane, data, deliver})) || w.Chance(n.Weather.Loss) {
		return
	}
	late := func() time.Duration { return w.Between(0, time.Millisecond<<w.Rand.IntN(11)) }
	if w.Chance(n.Weather.Repeat) {
		w.After(late(), deliver)
	}
	if w.Chance(n.Weather.Straggle) {
		w.After(late(), deliver)
		return
	}
	r := route{p.host, host, lane}
	leaves := w.now
	if lane != peer.Heartbeats {
		leaves = max(leaves, p.process.busyUntil)
	}
	n.arrival[r] = max(n.arrival[r], n.transmit(r, leaves, len(data))+n.slow[[2]int{p.host, host}]+w.Between(n.Weather.Delay/4, n.Weather.Delay))
	w.After(n.arrival[r]-w.now, deliver)
}

// transmit returns when a frame has wholly left. Lanes are connections, so those that are busy share the link evenly.
func (n *Network) transmit(r route, from time.Duration, size int) time.Duration {
	if n.Bandwidth == 0 {
		return from
	}
	start, sharers := max(from, n.freeAt[r]), 1
	for lane := range peer.LaneCount {
		if lane != r.lane && n.freeAt[route{r.from, r.to, lane}] > start {
			sharers++
		}
	}
	n.freeAt[r] = start + timeFor(size*sharers, n.Bandwidth)
	return n.freeAt[r]
}

// timeFor returns how long some bytes take at a rate in bytes a second, of which zero is no limit.
func timeFor(bytes, rate int) time.Duration {
	if rate == 0 {
		return 0
	}
	return time.Duration(bytes) * time.Second / time.Duration(rate)
}
