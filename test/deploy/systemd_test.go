//go:build linux

package deploy

import (
	"fmt"
	"net"
	"regexp"
	"strings"
	"testing"
	"time"
)

func TestSystemdAcceptsTheUnits(t *testing.T) {
	d := newDesk(t)
	d.run("sed -i s,/usr/local/bin/kindred," + d.binary + ", deploy/systemd/*.service")
	// It only warns of a setting that it does not know.
	if out := d.run("cd deploy/systemd; systemd-analyze verify ./*.service ./*.timer 2>&1"); out != "" {
		t.Error(out)
	}
	// The threshold is in tenths, on a scale from 0 for the safest to 10.
	t.Log(d.run("for unit in deploy/systemd/*.service; do systemd-analyze security --offline=true --threshold=20 $unit >report; tail -n 1 report; done"))
	d.run("mkdir -p root/etc; systemd-sysusers --dry-run --root root $PWD/deploy/systemd/kindred.sysusers")
}

// unitCommand is a unit's command in its environment file's variables, with the desk for a machine and the operator's edits made.
func (d *desk) unitCommand(unit string, edits ...string) string {
	text := d.read("deploy/systemd/" + unit)
	setting := func(name string) string {
		return regexp.MustCompile("(?m)^" + name + "=(.*)").FindStringSubmatch(text)[1]
	}
	variables := d.read(strings.Replace(setting("EnvironmentFile"), "/etc/kindred", "deploy/systemd", 1))
	edits = append(edits, "/usr/local/bin/kindred", d.binary, "/etc/kindred", d.dir, "/var/lib", d.dir)
	script := strings.NewReplacer(edits...).Replace("set -a\n" + variables + "exec " + setting("ExecStart"))
	if strings.Contains(script, "example.com") || strings.Contains(script, "=:") {
		d.Fatalf("this would leave loopback:\n%s", script)
	}
	return "env -i bash -euc '" + regexp.MustCompile("(?m)^#.*").ReplaceAllString(script, "") + "'"
}

// startUnit runs a unit's command, and returns a function that waits until it tells systemd something.
func (d *desk) startUnit(name, command string) (awaitNotice func(want string)) {
	socket := &net.UnixAddr{Net: "unixgram", Name: d.path(name + ".notify")}
	notices, err := net.ListenUnixgram(socket.Net, socket)
	d.must(err)
	d.Cleanup(func() { _ = notices.Close() })
	d.serve(name, strings.Replace(command, "env -i", "env -i NOTIFY_SOCKET="+socket.Name, 1))
	return func(want string) {
		d.Helper()
		d.must(notices.SetDeadline(time.Now().Add(patience)))
		for notice := ""; !strings.Contains(notice, want); {
			if strings.Contains(notice, "READY=1") {
				d.Fatalf("%s was ready before it said %q", name, want)
			}
			buffer := make([]byte, 4096)
			size, err := notices.Read(buffer)
			d.must(err)
			notice = string(buffer[:size])
		}
	}
}

func TestTheUnitsRunAndReportReadiness(t *testing.T) {
	d := newDesk(t)
	d.run("kindred certs db; cp certs/ca.crt .; mkdir kindred-backups")
	var clients, peers []string
	for range 3 {
		ports := d.claimPorts()
		clients, peers = append(clients, ports.Addr(1)), append(peers, ports.Addr(2))
	}
	node := func(i int, mode string) string {
		return d.unitCommand("kindred.service", "=choose", "="+mode, "=:8081", "="+clients[i], "=:7081", "="+peers[i],
			"db1.example.com:7081,db2.example.com:7081,db3.example.com:7081", strings.Join(peers, ","), "db1.example.com", "127.0.0.1",
			"/etc/kindred/certs", d.path("certs", "db"), "/var/lib/kindred", d.path(fmt.Sprint("data", i)))
	}
	if _, err := d.try(node(0, "choose")); !strings.Contains(fmt.Sprint(err), "KINDRED_MODE: ") {
		t.Errorf("with no mode chosen, the node gave %v", err)
	}

	first := d.startUnit("n0", node(0, "firestore"))
	first("STATUS=Not ready")
	for _, awaitNotice := range []func(string){first, d.startUnit("n1", node(1, "firestore")), d.startUnit("n2", node(2, "firestore"))} {
		awaitNotice("READY=1")
	}
	d.export("KINDRED_ADDR="+clients[0], "KINDRED_CA=ca.crt", "KINDRED_CLUSTER_KEY=certs/cluster.key")
	d.run("kindred ready; kindred token create shop --role writer >shop.token; kindred token create backup --role backup >backup.token")

	proxy := d.claimPorts().Addr(1)
	names := []string{"127.0.0.1:8080", proxy, "db1.example.com:8081", clients[0], "db2.example.com:8081", clients[1], "db3.example.com:8081", clients[2]}
	d.startUnit("proxy", d.unitCommand("kindred-proxy.service", names...))("READY=1")
	d.shopBriefly(proxy)
	d.run(d.unitCommand("kindred-backup.service", names...) + "; kindred backup verify kindred-backups/*")
}
