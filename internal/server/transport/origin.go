package transport

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/kindred-db/kindred/internal/base/dberr"
)

// checkHostAndOrigin keeps web pages out. A page can send a request from its own
// origin, which Origin gives away, or point its own name at us, which Host does.
func (c *Config) checkHostAndOrigin(r *http.Request) error {
	if host := hostName(r.Host); !c.allowsHost(host) {
		return dberr.New(dberr.Denied, "requests for host %q are refused; to accept them, name it with --allow-host", host)
	}
	for _, origin := range r.Header["Origin"] {
		if !c.allowsOrigin(origin, r.Host) {
			return dberr.New(dberr.Denied, "requests from origin %q are refused; to accept them, name it with --allow-origin", origin)
		}
	}
	return nil
}

func hostName(hostPort string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: hostPort}).Hostname()), ".")
}

func (c *Config) allowsHost(host string) bool {
	if _, err := netip.ParseAddr(host); err == nil {
		return true
	}
	dot := strings.LastIndexByte(host, '.')
	return dot < 0 || slices.Contains([]string{".internal", ".local", ".svc"}, host[dot:]) ||
		slices.ContainsFunc(c.AllowHosts, func(allowed string) bool { return allowed == "*" || hostName(allowed) == host })
}

func (c *Config) allowsOrigin(origin, host string) bool {
	named := func(allowed string) bool {
		return allowed == "*" || strings.EqualFold(strings.TrimSuffix(allowed, "/"), origin)
	}
	if slices.ContainsFunc(c.AllowOrigins, named) {
		return true
	}
	u, err := url.Parse(origin)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" {
		return false
	}
	return strings.EqualFold(u.Host, host) || (c.AllowLoopbackOrigins && isLoopback(hostName(u.Host)))
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || (err == nil && ip.IsLoopback())
}

// allowCrossOrigin lets a page whose origin was accepted read the answer.
func allowCrossOrigin(w http.ResponseWriter, r *http.Request) {
	origin, h := r.Header.Get("Origin"), w.Header()
	if origin == "" {
		return
	}
	h.Set("Access-Control-Allow-Origin", origin)
	h.Set("Vary", "Origin")
	if r.Method == http.MethodOptions {
		h.Set("Access-Control-Allow-Methods", "GET, POST, PUT, PATCH, DELETE")
		h.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
		h.Set("Access-Control-Max-Age", "600")
	}
}
