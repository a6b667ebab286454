# One session: the egress service asks for a run, the watcher runs it in a sandbox, and both exit.
#   docker compose up --abort-on-container-exit    the command in POSTERN_COMMAND, or a greeting
#   docker compose run --rm egress bash            a shell in the sandbox
#   docker compose run --rm watcher diff           what the last run changed; also apply, undo and log
# docs/compose.md lists the variables. For a project of your own, `postern compose` writes a file like this one.

x-postern: &postern
  build:
    context: .
    dockerfile: docker/Dockerfile
    args:
      BASE: ${POSTERN_BASE:-node:22-bookworm}
      PREBUILT: ${POSTERN_PREBUILT:-}
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  # Has the engine's socket, and no network.
  watcher:
    <<: *postern
    entrypoint: [sh, /opt/postern/stack/watcher.sh]
    command: [--fresh, --quiet]
    user: "0:0"
    # To write in folders of other users, to give a new home to the work tree's owner, and to run git as that owner.
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID, SETUID]
    # SELinux would keep a labelled container from the engine's socket.
    security_opt: ["no-new-privileges:true", label=disable]
    network_mode: none
    environment:
      POSTERN_MAILBOX: /run/memory
      POSTERN_EGRESS: /run/egress
      POSTERN_WORKSPACE: /work
      WORK_TREE_SOURCE: ${POSTERN_WORKSPACE:-work}
      POSTERN_STATE: /var/lib/postern/state
      POSTERN_WARM: "0"
      POSTERN_IMAGE: ${POSTERN_IMAGE:-}
      POSTERN_AGENT: ${POSTERN_AGENT:-}
      POSTERN_HIDE: ${POSTERN_HIDE:-}
      POSTERN_SELINUX: ${POSTERN_SELINUX:-}
      GIT_AUTHOR_NAME: ${GIT_AUTHOR_NAME:-}
      GIT_AUTHOR_EMAIL: ${GIT_AUTHOR_EMAIL:-}
    volumes:
      - ${POSTERN_ENGINE_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
      - ${POSTERN_WORKSPACE:-work}:/work
      - mailbox:/run/memory
      - proxy:/run/egress:ro
      - records:/var/lib/postern
    healthcheck:
      test: [CMD, postern, ping]
      interval: 5s
      timeout: 10s
      # The first start may pull or build the sandbox's image.
      start_period: 10m
    # The last changes come home after the signal.
    stop_grace_period: 75s

  # Has the network, the keys and the mailbox, and no engine socket.
  egress:
    <<: *postern
    entrypoint: [sh, /opt/postern/stack/egress.sh]
    # It waits for the watcher's beat itself, which is sooner than the first health check.
    depends_on: [watcher]
    environment:
      POSTERN_COMMAND: ${POSTERN_COMMAND:-}
      POSTERN_AGENT: ${POSTERN_AGENT:-}
      POSTERN_PROMPT: ${POSTERN_PROMPT:-}
      POSTERN_ALLOW: ${POSTERN_ALLOW:-}
      POSTERN_ROUTE: ${POSTERN_ROUTE:-}
      POSTERN_SECRET: ${POSTERN_SECRET:-}
      POSTERN_CONTROL: /tmp/control.sock
      POSTERN_LOG_FORMAT: ${POSTERN_LOG_FORMAT:-}
      ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
      ANTHROPIC_AUTH_TOKEN: ${ANTHROPIC_AUTH_TOKEN:-}
      ANTHROPIC_BASE_URL: ${ANTHROPIC_BASE_URL:-}
      CLAUDE_CODE_OAUTH_TOKEN: ${CLAUDE_CODE_OAUTH_TOKEN:-}
      OPENAI_API_KEY: ${OPENAI_API_KEY:-}
      GEMINI_API_KEY: ${GEMINI_API_KEY:-}
      HTTP_PROXY: ${HTTP_PROXY:-}
      HTTPS_PROXY: ${HTTPS_PROXY:-}
      NO_PROXY: ${NO_PROXY:-}
    volumes:
      - mailbox:/run/memory
      - proxy:/run/egress

volumes:
  mailbox:
  proxy:
  records:
  work:
