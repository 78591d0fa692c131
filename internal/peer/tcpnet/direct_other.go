//go:build !unix

package tcpnet

import "net"

func nonBlockingWriter(*net.TCPConn) func([]byte) int { return nil }

func frameWatcher(*net.TCPConn) func(deliver func([]byte)) error { return nil }
