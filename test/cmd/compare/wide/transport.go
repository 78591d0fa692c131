package wide

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// transportNames are the table's columns, in the order of session.transports.
var transportNames = [...]string{"gRPC", "HTTP protobuf", "HTTP JSON"}

// httpConn carries the calls of a generated gRPC client over HTTP, so that a feature is written once.
type httpConn struct {
	client            *http.Client
	addr, contentType string
	marshal           func(proto.Message) ([]byte, error)
	unmarshal         func([]byte, proto.Message) error
}

func protobufConn(client *http.Client, addr string) httpConn {
	return httpConn{client, addr, "application/x-protobuf", proto.Marshal, proto.Unmarshal}
}

func jsonConn(client *http.Client, addr string) httpConn {
	return httpConn{client, addr, "application/json", protojson.Marshal, protojson.Unmarshal}
}

func (c httpConn) Invoke(ctx context.Context, method string, request, reply any, _ ...grpc.CallOption) error {
	body, err := c.marshal(request.(proto.Message))
	if err != nil {
		return err
	}
	name := path.Base(method)
	url := "http://" + c.addr + "/v1/projects/" + project + ":" + strings.ToLower(name[:1]) + name[1:]
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", c.contentType)
	resp, err := c.client.Do(req)
	if err != nil {
		return err
	}
	body, err = io.ReadAll(resp.Body)
	if err := errors.Join(err, resp.Body.Close()); err != nil {
		return err
	}
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s: %q", name, resp.Status, body)
	}
	return c.unmarshal(body, reply.(proto.Message))
}

func (httpConn) NewStream(context.Context, *grpc.StreamDesc, string, ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, errors.ErrUnsupported
}
