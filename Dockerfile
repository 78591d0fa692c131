ARG GO_IMAGE=golang:1.26
ARG BASE_IMAGE=gcr.io/distroless/static-debian12

FROM ${GO_IMAGE} AS build
ENV CGO_ENABLED=0
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN go build -trimpath -ldflags=-s -o /out/kindred ./cmd/kindred && mkdir /out/data

# The last stage is what a plain `docker build` makes, so other targets go above it.
FROM ${BASE_IMAGE} AS server
COPY --from=build /out/kindred /usr/local/bin/kindred
# A new volume takes its owner from this directory.
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
ENV KINDRED_DATA_DIR=/data KINDRED_LISTEN=0.0.0.0:8081 KINDRED_PEER_LISTEN=0.0.0.0:7081
VOLUME /data
EXPOSE 8081 7081 7081/udp
HEALTHCHECK --interval=2s --timeout=3s --start-period=30s CMD ["/usr/local/bin/kindred", "ready", "--addr", "127.0.0.1:8081"]
ENTRYPOINT ["/usr/local/bin/kindred"]
CMD ["serve"]
