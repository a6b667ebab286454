# The Postern image: Node and the built CLI. It serves as the watcher and as the egress container.
# The context is the repository's root. Without a network, run `make build` and pass a local BASE and PREBUILT=1.
ARG BASE=node:22-bookworm-slim

FROM ${BASE} AS build
ARG PREBUILT=
WORKDIR /src
COPY . .
# One stage for both ways, since the classic builder also runs the stages that nothing uses.
RUN if [ -z "$PREBUILT" ]; then npm ci --ignore-scripts && node scripts/build.js; fi \
  && { [ -f dist/native/pty.node ] || { echo "dist/ is missing or not built on Linux: unset PREBUILT" >&2; exit 1; }; } \
  && mkdir /out && mv dist docker/stack /out/ && chmod -R a+rX /out

FROM ${BASE}
# A new volume takes its owner and mode from the folder that it is mounted on.
RUN { grep -q '^[^:]*:[^:]*:1000:' /etc/passwd || echo 'postern:x:1000:1000::/tmp:/bin/sh' >>/etc/passwd; } \
  && mkdir -p /usr/local/bin /run/memory /run/egress /work /var/lib/postern \
  && chown 1000:1000 /run/memory /run/egress /work /var/lib/postern \
  && chmod 700 /run/memory \
  && ln -s /opt/postern/dist/cli.js /usr/local/bin/postern
COPY --from=build /out /opt/postern
USER 1000:1000
ENTRYPOINT ["postern"]
CMD ["--help"]
