# The Postern image: Node, git and the built CLI. It serves as the watcher and as the egress container.
# The context is the repository's root. With PREBUILT=1 it takes dist/ as it is, as `postern image --stack` does.
ARG BASE=node:22-bookworm

FROM ${BASE} AS build
ARG PREBUILT=
ARG npm_config_registry
WORKDIR /src
COPY . .
# One stage for both ways, since the classic builder also runs the stages that nothing uses.
RUN if [ -z "$PREBUILT" ]; then npm ci --ignore-scripts --no-audit && node scripts/build.js; fi \
  && { [ -f dist/native/pty.node ] || { echo "dist/ is missing or not built on Linux: unset PREBUILT" >&2; exit 1; }; } \
  && mkdir /out && mv dist docker/stack /out/ && chmod -R a+rX /out

FROM ${BASE}
# A new volume takes its owner and mode from the folder that it is mounted on.
RUN { grep -q '^[^:]*:[^:]*:1000:' /etc/passwd || echo 'postern:x:1000:1000::/tmp:/bin/sh' >>/etc/passwd; } \
  && mkdir -p /usr/local/bin /run/memory /run/egress /run/ports /work /var/lib/postern \
  && chown 1000:1000 /run/memory /run/egress /run/ports /work /var/lib/postern \
  && chmod 700 /run/memory \
  && ln -s /opt/postern/dist/cli.js /usr/local/bin/postern
COPY --from=build /out /opt/postern
USER 1000:1000
ENTRYPOINT ["postern"]
CMD ["--help"]
