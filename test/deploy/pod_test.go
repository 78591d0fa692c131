//go:build linux

package deploy

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
)

// These are the parts of Kubernetes' resources that the kubelet's stand-in reads.
type (
	metadata struct {
		Name, UID, DeletionTimestamp string
		Labels                       map[string]string
	}
	pod struct {
		Metadata metadata
		Spec     struct {
			Hostname, Subdomain, RestartPolicy string
			TerminationGracePeriodSeconds      seconds
			InitContainers, Containers         []container
			Volumes                            []volume
		}
	}
	container struct {
		Name, Image string
		Args        []string
		Env         []struct {
			Name, Value string
			ValueFrom   struct {
				FieldRef        *struct{ FieldPath string }
				ConfigMapKeyRef *struct{ Name, Key string }
			}
		}
		VolumeMounts []struct {
			Name, MountPath string
			ReadOnly        bool
		}
		StartupProbe, ReadinessProbe, LivenessProbe *probe
	}
	volume struct {
		Name                  string
		PersistentVolumeClaim *struct{ ClaimName string }
		Projected             struct {
			Sources []struct {
				Secret struct {
					Name  string
					Items []struct{ Key, Path string }
				}
			}
		}
	}
	probe struct {
		HTTPGet struct {
			Path, Scheme string
			Port         int
		}
		InitialDelaySeconds, PeriodSeconds, TimeoutSeconds seconds
		FailureThreshold                                   int
	}
)

type seconds int

func (s seconds) duration() time.Duration { return time.Duration(s) * time.Second }

// process is a container: kindred with a read-only root, no privileges, and only its own mounts and variables.
type process struct {
	pid   int
	began time.Time
	// ended is done once the process has exited, and failure is then set.
	ended   context.Context
	failure error
}

// wildcard finds the flags that listen on every address. A pod would have only its own, and here must be told it.
var wildcard = regexp.MustCompile(`^(--[a-z-]*listen=)(:\d+)$`)

func startProcess(ctx context.Context, binary, ip string, mounts, args []string, env map[string]string, log *os.File) (*process, error) {
	line := append([]string{"--unshare-user", "--unshare-pid", "--as-pid-1", "--die-with-parent", "--uid", "65532", "--gid", "65532", "--cap-drop", "ALL",
		"--ro-bind", binary, "/kindred", "--ro-bind", "/lib", "/lib", "--ro-bind-try", "/lib64", "/lib64", "--ro-bind", "/usr", "/usr",
		"--proc", "/proc", "--dev", "/dev", "--info-fd", "3"}, mounts...)
	line = append(line, "--remount-ro", "/", "/kindred")
	var variables, references []string
	for name, value := range env {
		variables, references = append(variables, name+"="+value), append(references, "$("+name+")", value)
	}
	for _, arg := range args {
		line = append(line, wildcard.ReplaceAllString(strings.NewReplacer(references...).Replace(arg), "${1}"+ip+"${2}"))
	}
	info, told, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer info.Close()
	cmd := exec.CommandContext(ctx, "bwrap", line...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = variables, log, log, []*os.File{told}
	if err := errors.Join(cmd.Start(), told.Close()); err != nil {
		return nil, err
	}
	var child struct {
		PID int `json:"child-pid"`
	}
	err = json.NewDecoder(info).Decode(&child)
	ended, end := context.WithCancel(context.Background())
	p := &process{pid: child.PID, began: time.Now(), ended: ended}
	go func() {
		p.failure = cmd.Wait()
		end()
	}()
	return p, err
}

// stop fails unless the process ends well, and within its grace.
func (p *process) stop(grace time.Duration) error {
	if p.ended.Err() != nil {
		return p.failure
	}
	if err := syscall.Kill(p.pid, syscall.SIGTERM); err != nil {
		return err
	}
	select {
	case <-p.ended.Done():
		return p.failure
	case <-time.After(grace):
		return errors.New("it outlasted its grace period")
	}
}

// prober is like a kubelet's: it has no token, and trusts any certificate.
var prober = &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}

func (p *probe) passes(ctx context.Context, ip string) bool {
	ctx, cancel := context.WithTimeout(ctx, p.TimeoutSeconds.duration())
	defer cancel()
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("%s://%s:%d%s", p.HTTPGet.Scheme, ip, p.HTTPGet.Port, p.HTTPGet.Path), nil)
	resp, err := prober.Do(req)
	return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
}

// follow reports each pass, and each failure from the threshold on, until the process ends or report returns false. No probe is one pass.
func (p *probe) follow(of *process, ip string, report func(passed bool) (more bool)) {
	if p == nil {
		report(true)
		return
	}
	failures := 0
	for wait := time.Until(of.began.Add(p.InitialDelaySeconds.duration())); sched.Sleep(of.ended, sched.Real{}, max(wait, 1)) == nil; wait = p.PeriodSeconds.duration() {
		failures++
		if p.passes(of.ended, ip) {
			failures = 0
		}
		if (failures == 0 || failures >= p.FailureThreshold) && !report(failures == 0) {
			return
		}
	}
}

// watch keeps ready as a container's probes say, and calls kill where a kubelet would restart it.
func (c container) watch(p *process, ip string, ready *atomic.Bool, kill func()) {
	started := false
	c.StartupProbe.follow(p, ip, func(passed bool) bool {
		started = passed
		return false
	})
	if !started {
		kill()
		return
	}
	go c.ReadinessProbe.follow(p, ip, func(passed bool) bool {
		ready.Store(passed)
		return true
	})
	c.LivenessProbe.follow(p, ip, func(passed bool) bool {
		if !passed {
			kill()
		}
		return passed
	})
}
