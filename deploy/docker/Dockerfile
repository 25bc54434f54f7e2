# From the root of the repository:
#
#   docker build -f deploy/docker/Dockerfile -t sbx:local .

FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /out/sbx ./cmd/sbx

# Jobs see this image's /usr, so add their toolchains here. sbx itself needs sh,
# and the server's health check needs curl.
FROM debian:13-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates curl python3 \
 && rm -rf /var/lib/apt/lists/*
# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --uid 7420 --user-group --home-dir /var/lib/sbx --shell /usr/sbin/nologin sbx \
 && install -d -o 7420 -g 7420 -m 0700 /var/lib/sbx /var/lib/sbx-join
COPY --from=build /out/sbx /usr/local/bin/sbx

USER 7420:7420
ENV SBX_DATA_DIR=/var/lib/sbx
VOLUME /var/lib/sbx
EXPOSE 7420 7421
CMD ["sbx", "serve", "--listen", ":7420", "--slots", "0"]
