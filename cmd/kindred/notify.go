package main

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/kindred-db/kindred/internal/base/sched"
)

// notifyWhenReady tells systemd, if that started this process, what it is waiting for, and then that it is ready.
func notifyWhenReady(ctx context.Context, ready func() error) {
	const every = 250 * time.Millisecond
	for os.Getenv("NOTIFY_SOCKET") != "" {
		state, obstacle := daemon.SdNotifyReady+"\nSTATUS=Serving", ready()
		if obstacle != nil {
			state = "STATUS=Not ready: " + strings.ReplaceAll(obstacle.Error(), "\n", " ")
		}
		if _, err := daemon.SdNotify(false, state); err == nil && obstacle == nil || sched.Sleep(ctx, sched.Real{}, every) != nil {
			return
		}
	}
}
