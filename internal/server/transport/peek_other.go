//go:build !unix

package transport

import "net"

func peek(conn net.Conn, size int) (net.Conn, []byte, error) { return peekByReading(conn, size) }
