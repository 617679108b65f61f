# One image for the global, the zones and the proxies. From the root of the checkout:
#   docker build -f deploy/Dockerfile -t kds .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /out/bin/ ./cmd/... && mkdir /out/data

FROM envoyproxy/envoy:distroless-v1.40.2
COPY --from=build /out/bin/ /usr/local/bin/
# A new volume gets the owner of the folder that it is mounted on.
COPY --from=build --chown=65532:65532 /out/data /var/lib/kds
USER 65532:65532
ENTRYPOINT []
CMD ["kdsctl", "--help"]
