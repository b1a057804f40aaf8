# From the top of the repository: docker build -f deploy/Dockerfile -t fullbore .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags=-s -o /fullbore ./cmd/fullbore
RUN mkdir -p /empty && mkdir -m 1777 /empty/tmp

FROM scratch
# warm keeps a long queue in /tmp. COPY keeps the mode of what a folder holds, and not its own.
COPY --from=build /empty/ /
# For https:// servers and key sets.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /fullbore /fullbore
# A number, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/fullbore"]
CMD ["serve", "-f", "/etc/fullbore/fullbore.yaml", "--watch"]
