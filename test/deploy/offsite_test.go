//go:build linux

package deploy

import (
	"strings"
	"testing"
)

func TestABackupGoesThroughAgeAndRcloneAndBack(t *testing.T) {
	d := newDesk(t)
	const secret, everything = "not-for-the-vault", "kindred query --project shop 'SELECT text FROM Note'"
	next := d.startSecured("new", 1)
	d.startSecured("old", 1)
	d.run("kindred put --project shop 'Note, 1' text=" + secret)
	d.run("kindred token create backup --role backup >backup.token; age-keygen -o backup.key")
	d.export("RCLONE_CONFIG_VAULT_TYPE=alias", "RCLONE_CONFIG_VAULT_REMOTE="+d.path("vault"), "NEW_CLUSTER="+next.Node(0).Addr)

	steps := d.code("backup.md", "Encrypted, and elsewhere")
	d.run("KINDRED_TOKEN_FILE=backup.token\n" + steps[0] + "KINDRED_TOKEN_FILE=new.token\n" + steps[1])
	if stored := d.run("cat vault/kindred/*.age"); strings.Contains(stored, secret) {
		t.Error("the vault can read the backup")
	}
	if status := d.run("kindred status"); !strings.Contains(status, "Last whole backup: as of") {
		t.Errorf("the backup was not recorded:\n%s", status)
	}
	if restored := d.run(everything + " --addr $NEW_CLUSTER --token-file new.token"); !strings.Contains(restored, secret) {
		t.Errorf("the new cluster has:\n%s", restored)
	}
}
