package dial

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// prober keeps no connection, since nodes come and go, and uses no proxy.
var prober = &http.Client{Timeout: 2 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// Ready asks the node at addr once whether it is ready. The error says why it is not.
func Ready(ctx context.Context, addr string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr+"/readyz", nil)
	if err != nil {
		return err
	}
	response, err := prober.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusOK {
		return nil
	}
	reason, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10)) // The status is answer enough.
	return fmt.Errorf("%s answers %s: %s", addr, response.Status, strings.TrimSpace(string(reason)))
}
