ARG GO_IMAGE=golang:1.26
ARG BASE_IMAGE=gcr.io/distroless/static-debian13
# It has bash and curl, as Google's image does.
ARG EMULATOR_BASE_IMAGE=buildpack-deps:stable-curl

FROM ${GO_IMAGE} AS build
ENV CGO_ENABLED=0
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
# Of a clone, .dockerignore lets in only enough to name the commit. From anything else, give COMMIT.
ARG COMMIT
RUN mkdir -p .git/objects .git/refs 2>/dev/null; commit=${COMMIT:-$(git rev-parse --verify --quiet HEAD 2>/dev/null | cut -c1-12)}; \
  go build -trimpath -buildvcs=false -ldflags "-s -X $(go list -m)/internal/base/version.commit=$commit" -o /out/kindred ./cmd/kindred && mkdir /out/data

# A stand-in for Google's emulator image. Like that one it runs as root, so a new volume
# at any path is writable, and has no entry point, so any command line runs as it is.
FROM ${EMULATOR_BASE_IMAGE} AS emulator
COPY --from=build /out/kindred /usr/local/bin/kindred
RUN printf '#!/bin/sh\nexec kindred gcloud "$@"\n' >/usr/local/bin/gcloud && chmod 755 /usr/local/bin/gcloud && mkdir -m 1777 /files
# Java's LocalDatastoreHelper runs gcloud only if PATH has such a name in it.
ENV KINDRED_FILES_DIR=/files PATH=$PATH:/google-cloud-sdk/bin
EXPOSE 8081
CMD ["gcloud", "emulators", "datastore", "start", "--host-port=0.0.0.0:8081"]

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
