#!/bin/sh
# The entry point of a stack's egress service: the proxy, one run in a sandbox, then the end of the session.
# Arguments are the command, or the agent's. No variable is evaluated here, where the keys are.
set -eu
. /opt/postern/stack/config.sh
# Sandboxes run as the work tree's owner, whoever that is. Only a container that mounts the volume can reach it.
[ ! -O /run/egress ] || chmod 777 /run/egress

[ -z "${STACK_PORTS:-}" ] || setsid node /opt/postern/stack/ports.cjs &

# On a terminal a line for each refusal would garble the screen, so they are summed up at the end.
terminal= format=${POSTERN_LOG_FORMAT:-text}
if [ -t 0 ] && [ -t 1 ]; then terminal=--tty format=; fi
# Under `up` there is no stdin, and Compose prints the output on the user's terminal.
if [ ! -t 0 ] && [ -c /dev/stdin ]; then export POSTERN_OUTPUT_IS_LOG=1; fi

# Whatever happens, --done tells the watcher, which would otherwise wait for ever.
with_proxy() {
  exec postern egress --socket /run/egress/egress.sock --done ${format:+--log-format "$format"} \
    ${POSTERN_AGENT:+--agent "$POSTERN_AGENT"} -- "$@"
}

if [ -n "${POSTERN_AGENT:-}" ] && [ -n "${POSTERN_COMMAND:-}" ]; then
  with_proxy sh -c 'echo "postern: POSTERN_COMMAND cannot go with POSTERN_AGENT: use POSTERN_PROMPT" >&2; exit 125'
fi
if [ $# = 0 ] && [ -z "${POSTERN_AGENT:-}" ]; then
  greeting='echo "user: $(id)"; '
  greeting=$greeting'echo "network: $(ls /sys/class/net | xargs), with $(grep -vc ^Iface /proc/net/route) routes"; '
  greeting=$greeting'echo >>~/runs; echo "runs in this home: $(wc -l <~/runs)"'
  set -- sh -c "${POSTERN_COMMAND:-$greeting}"
fi
with_proxy postern launch $terminal ${POSTERN_AGENT:+--agent "$POSTERN_AGENT"} \
  ${POSTERN_PROMPT:+--prompt "$POSTERN_PROMPT"} -- "$@"
