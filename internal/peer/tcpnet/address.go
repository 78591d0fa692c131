package tcpnet

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// bind opens TCP and UDP on one port number.
func bind(addr string) (*net.TCPListener, *net.UDPConn, error) {
	want, err := net.ResolveTCPAddr("tcp", addr)
	if err != nil {
		return nil, nil, err
	}
	for attempt := 0; ; attempt++ {
		listener, err := net.ListenTCP("tcp", want)
		if err != nil {
			return nil, nil, err
		}
		port := int(addrPort(listener.Addr()).Port())
		packets, err := net.ListenUDP("udp", &net.UDPAddr{IP: want.IP, Zone: want.Zone, Port: port})
		if err == nil {
			return listener, packets, nil
		}
		listener.Close()
		// A port that the system picked for TCP may be taken for UDP.
		if want.Port != 0 || attempt == 20 {
			return nil, nil, err
		}
	}
}

func addrPort(tcp net.Addr) netip.AddrPort {
	a := tcp.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(a.Addr().Unmap(), a.Port())
}

func splitAddress(addr string) (host string, port uint16, err error) {
	host, portText, err := net.SplitHostPort(addr)
	number, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil || host == "" || number == 0 {
		return "", 0, fmt.Errorf("%q is not of the form HOST:PORT", addr)
	}
	return host, uint16(number), nil
}

// advertised returns the address that peers dial, and the same as an IP address
// for gossip, which takes no names.
func advertised(advertise string, bound netip.AddrPort, own func() []netip.Addr) (string, netip.AddrPort, error) {
	ip := bound.Addr()
	if ip.IsUnspecified() {
		ip = preferIPv4(append(own(), netip.AddrFrom4([4]byte{127, 0, 0, 1})))
	}
	if advertise == "" {
		addr := netip.AddrPortFrom(ip, bound.Port())
		return addr.String(), addr, nil
	}
	if _, _, err := net.SplitHostPort(advertise); err != nil {
		advertise = net.JoinHostPort(strings.Trim(advertise, "[]"), strconv.Itoa(int(bound.Port())))
	}
	host, port, err := splitAddress(advertise)
	if err != nil {
		return "", netip.AddrPort{}, err
	}
	// A name may not resolve until this node is up; its own address serves gossip then.
	if ips, err := resolve(context.Background(), host); err == nil && !slices.Contains(ips, ip) {
		ip = preferIPv4(ips)
	}
	if ip.IsUnspecified() {
		return "", netip.AddrPort{}, fmt.Errorf("peers cannot dial %s; name one of this machine's addresses", advertise)
	}
	return advertise, netip.AddrPortFrom(ip, port), nil
}

// preferIPv4 picks the first IPv4 address beyond loopback, or else the first of
// any sort beyond loopback, or else the first.
func preferIPv4(ips []netip.Addr) netip.Addr {
	rank := func(ip netip.Addr) int {
		switch {
		case ip.IsLoopback():
			return 2
		case ip.Is6():
			return 1
		}
		return 0
	}
	return slices.MinFunc(ips, func(a, b netip.Addr) int { return rank(a) - rank(b) })
}

// ownAddresses lists the addresses at which other machines might reach this one.
func ownAddresses() []netip.Addr {
	addrs, _ := net.InterfaceAddrs() // with none, the caller settles for loopback
	var ips []netip.Addr
	for _, addr := range addrs {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil && prefix.Addr().IsGlobalUnicast() {
			ips = append(ips, prefix.Addr())
		}
	}
	return ips
}

func resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	for i := range ips {
		ips[i] = ips[i].Unmap()
	}
	return ips, err
}
