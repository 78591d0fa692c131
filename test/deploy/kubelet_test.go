//go:build linux

package deploy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/atomicfile"
	"github.com/kindred-db/kindred/internal/base/sched"
)

type object = map[string]any

// kubelet stands in for the scheduler, the kubelets and DNS. It knows of a pod only what the API server says, and judges it only by its probes.
// Each pod gets a new address on loopback. It restarts no container: one that ends unasked fails the test.
type kubelet struct {
	*desk
	api *apiServer
	// images are programs, by name. A container of any other image is the test's to play.
	images map[string]string
	// resolver is the one that pods use: go or cgo.
	resolver string
	lastIP   netip.Addr

	mu   sync.Mutex
	pods map[string]*runningPod
	// started counts the pods that have had each name.
	started map[string]int
}

type runningPod struct {
	pod
	ip string
	// process is nil if the pod has no container of Kindred's. None has two.
	process        *process
	ready, leaving atomic.Bool
	reported       string
}

func (d *desk) startKubelet(api *apiServer, images map[string]string, resolver string) *kubelet {
	k := &kubelet{
		desk: d, api: api, images: images, resolver: resolver, pods: map[string]*runningPod{}, started: map[string]int{},
		lastIP: netip.AddrFrom4([4]byte{127, byte(1 + rand.N(250)), byte(rand.N(250)), 1}),
	}
	d.run("mkdir etc; echo 'hosts: files' >etc/nsswitch.conf")
	var running sync.WaitGroup
	running.Go(func() {
		for sched.Sleep(d.Context(), sched.Real{}, 300*time.Millisecond) == nil {
			k.report(k.sync(d.Context(), &running))
		}
	})
	d.Cleanup(func() {
		running.Wait()
		for name := range k.started {
			d.quoteOnFailure(name + ".log")
		}
	})
	return k
}

func (k *kubelet) report(err error) {
	if err != nil && k.Context().Err() == nil {
		k.Error(err)
	}
}

func (k *kubelet) sync(ctx context.Context, running *sync.WaitGroup) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	// Names come first, so that a pod starts before its own is known.
	var list struct{ Items []pod }
	if err := errors.Join(k.publishNames(ctx), k.api.call(ctx, http.MethodGet, inDefault+"/pods", nil, &list)); err != nil {
		return err
	}
	var errs []error
	for _, p := range list.Items {
		r, deleted := k.pods[p.Metadata.UID], p.Metadata.DeletionTimestamp != ""
		switch {
		case r == nil && !deleted:
			errs = append(errs, k.start(ctx, p, running))
		case r == nil || r.leaving.Load():
		case deleted:
			r.leaving.Store(true)
			running.Go(func() { k.report(k.remove(ctx, r)) })
		default:
			errs = append(errs, k.publishStatus(ctx, r))
		}
	}
	return errors.Join(errs...)
}

func (k *kubelet) start(ctx context.Context, p pod, running *sync.WaitGroup) error {
	name := p.Metadata.Name
	volumes, err := k.makeVolumes(ctx, p)
	if volumes == nil {
		return err
	}
	if err := k.api.call(ctx, http.MethodPost, inDefault+"/pods/"+name+"/binding", object{"metadata": object{"name": name}, "target": object{"name": "machine"}}, nil); err != nil {
		return nil // It has just been deleted, or else is tried again.
	}
	k.lastIP = k.lastIP.Next()
	r := &runningPod{pod: p, ip: k.lastIP.String()}
	k.pods[p.Metadata.UID] = r
	all := slices.Concat(p.Spec.InitContainers, p.Spec.Containers)
	i := slices.IndexFunc(all, func(c container) bool { return k.images[c.Image] != "" })
	if i < 0 {
		r.ready.Store(true)
		return nil
	}
	c, mounts := all[i], []string{"--ro-bind", k.path("etc"), "/etc"}
	for _, m := range c.VolumeMounts {
		mounts = append(mounts, map[bool]string{false: "--bind", true: "--ro-bind"}[m.ReadOnly], volumes[m.Name], m.MountPath)
	}
	env, err := k.environment(ctx, p, c)
	log, failure := os.OpenFile(k.path(name+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err = errors.Join(err, failure); err != nil {
		return err
	}
	defer log.Close()
	k.started[name]++
	if r.process, err = startProcess(ctx, k.images[c.Image], r.ip, mounts, c.Args, env, log); err != nil {
		return err
	}
	running.Go(func() {
		c.watch(r.process, r.ip, &r.ready, func() { k.report(fmt.Errorf("%s has failed a probe that restarts it", name)) })
		<-r.process.ended.Done()
		if !r.leaving.Load() && (r.process.failure != nil || p.Spec.RestartPolicy == "Always") {
			k.report(errors.Join(fmt.Errorf("%s has ended by itself", name), r.process.failure))
		}
	})
	return nil
}

// makeVolumes returns each volume's directory, or nil while a claim is missing or on its way out.
func (k *kubelet) makeVolumes(ctx context.Context, p pod) (map[string]string, error) {
	dirs := map[string]string{}
	for _, v := range p.Spec.Volumes {
		dir := k.path("volumes", p.Metadata.UID, v.Name)
		if v.PersistentVolumeClaim != nil {
			var claim struct{ Metadata metadata }
			if k.api.call(ctx, http.MethodGet, inDefault+"/persistentvolumeclaims/"+v.PersistentVolumeClaim.ClaimName, nil, &claim) != nil || claim.Metadata.DeletionTimestamp != "" {
				return nil, nil
			}
			dir = k.path("volumes", claim.Metadata.UID)
		}
		dirs[v.Name] = dir
		err := os.MkdirAll(dir, 0o700)
		for _, source := range v.Projected.Sources {
			var secret struct{ Data map[string][]byte }
			err = errors.Join(err, k.api.call(ctx, http.MethodGet, inDefault+"/secrets/"+source.Secret.Name, nil, &secret))
			for _, item := range source.Secret.Items {
				err = errors.Join(err, os.WriteFile(dir+"/"+item.Path, secret.Data[item.Key], 0o400))
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return dirs, nil
}

// environment is the image's variables, and then the container's.
func (k *kubelet) environment(ctx context.Context, p pod, c container) (map[string]string, error) {
	dockerfile, err := os.ReadFile(repository + "/Dockerfile")
	_, server, _ := strings.Cut(string(dockerfile), " AS server\n")
	env := map[string]string{"GODEBUG": "netdns=" + k.resolver}
	for _, pair := range regexp.MustCompile(`(KINDRED_\w+)=(\S+)`).FindAllStringSubmatch(server, -1) {
		env[pair[1]] = pair[2]
	}
	for _, v := range c.Env {
		env[v.Name] = v.Value
		if field := v.ValueFrom.FieldRef; field != nil && field.FieldPath == "metadata.name" {
			env[v.Name] = p.Metadata.Name
		}
		if ref := v.ValueFrom.ConfigMapKeyRef; ref != nil {
			var config struct{ Data map[string]string }
			err = errors.Join(err, k.api.call(ctx, http.MethodGet, inDefault+"/configmaps/"+ref.Name, nil, &config))
			env[v.Name] = config.Data[ref.Key]
		}
	}
	return env, err
}

func (k *kubelet) remove(ctx context.Context, r *runningPod) error {
	if r.process != nil {
		if err := r.process.stop(r.Spec.TerminationGracePeriodSeconds.duration()); err != nil {
			return fmt.Errorf("stop %s: %w", r.Metadata.Name, err)
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.pods, r.Metadata.UID)
	return k.api.call(ctx, http.MethodDelete, inDefault+"/pods/"+r.Metadata.Name, object{"gracePeriodSeconds": 0}, nil)
}

func (k *kubelet) publishStatus(ctx context.Context, r *runningPod) error {
	phase, ready := "Running", map[bool]string{false: "False", true: "True"}[r.ready.Load()]
	if r.process != nil && r.process.ended.Err() != nil && r.process.failure == nil {
		phase, ready = "Succeeded", "False"
	}
	if r.reported == phase+ready {
		return nil
	}
	r.reported = phase + ready
	condition := object{"type": "Ready", "status": ready, "lastTransitionTime": time.Now()}
	return k.api.call(ctx, http.MethodPatch, inDefault+"/pods/"+r.Metadata.Name+"/status", object{"status": object{"phase": phase, "conditions": []object{condition}}}, nil)
}

// publishNames writes the Services' names to the pods' /etc/hosts. They have no other DNS.
func (k *kubelet) publishNames(ctx context.Context) error {
	var services struct {
		Items []struct {
			Metadata metadata
			Spec     struct {
				Selector                 map[string]string
				PublishNotReadyAddresses bool
			}
		}
	}
	if err := k.api.call(ctx, http.MethodGet, inDefault+"/services", nil, &services); err != nil {
		return err
	}
	var hosts []byte
	for _, s := range services.Items {
		name := s.Metadata.Name + ".default.svc.cluster.local"
		for _, r := range k.pods {
			labels := maps.Clone(r.Metadata.Labels)
			maps.Copy(labels, s.Spec.Selector)
			selected := s.Spec.Selector != nil && maps.Equal(labels, r.Metadata.Labels)
			if selected && (r.serves() || s.Spec.PublishNotReadyAddresses) {
				hosts = fmt.Appendln(hosts, r.ip, name)
				if r.Spec.Subdomain == s.Metadata.Name {
					hosts = fmt.Appendln(hosts, r.ip, r.Spec.Hostname+"."+name)
				}
			}
		}
	}
	if old, _ := os.ReadFile(k.path("etc", "hosts")); slices.Equal(slices.Sorted(strings.Lines(string(old))), slices.Sorted(strings.Lines(string(hosts)))) {
		return nil
	}
	return atomicfile.Replace(k.path("etc", "hosts"), hosts, 0o600)
}

func (r *runningPod) serves() bool { return r.ready.Load() && !r.leaving.Load() }

// addressOf returns the address of a pod whose name has a prefix.
func (k *kubelet) addressOf(prefix string) (ip string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, r := range k.pods {
		if strings.HasPrefix(r.Metadata.Name, prefix) && !r.leaving.Load() {
			ip = r.ip
		}
	}
	return ip
}

func (k *kubelet) starts(pod string) int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.started[pod]
}
