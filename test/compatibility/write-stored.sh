#!/usr/bin/env bash
# Has a built checkout of an earlier commit write every stored format, and packs them with what it said about them.
# It needs an engine with the default image. Usage: write-stored.sh CHECKOUT ARCHIVE
set -euo pipefail
cli=$(realpath "$1")/dist/cli.js archive=$(realpath -m "$2") top=/tmp/postern-stored
mkdir "$top" "$top"/{work,other,said,mailbox,service}
trap 'kill $(jobs -p) 2>/dev/null || true; rm -rf "$top"' EXIT
export XDG_STATE_HOME=$top/state XDG_CONFIG_HOME=$top/config GIT_CONFIG_GLOBAL=/dev/null ANTHROPIC_API_KEY=sk-dummy-stored
unset {http,https,no}_proxy {HTTP,HTTPS,NO}_PROXY
postern() { node "$cli" "$@"; }
await() { for _ in $(seq 600); do "$@" >/dev/null 2>&1 && return; sleep 0.1; done; echo "never: $*" >&2; exit 1; }
cd "$top/work"
git init -qb main --template=
git config user.name Tester; git config user.email tester@example.com
echo one >file; echo gone >old; git add .; git commit -qm first

# A network record and the day's usage.
node -e 'require("http").createServer((_, reply) => reply.setHeader("content-type", "application/json")
  .end(JSON.stringify({ usage: { input_tokens: 1000, output_tokens: 200 } })))
  .listen(0, "127.0.0.1", function () { console.log(this.address().port); })' >../said/port &
await test -s ../said/port
echo '{ "version": 1, "proxy": { "dailyBudget": 1000 } }' >../budget.json
postern run --runner local --config ../budget.json --route "anthropic=http://127.0.0.1:$(<../said/port)" \
  -- sh -c 'curl -s -d {} $http_proxy/anthropic/messages'
postern log last --summary --json >../said/summary.json

# Snapshots, a private git folder and a home.
postern run --snapshot -- sh -c 'echo two >>file; rm old; git commit -qam second; echo new >untracked
  git config alias.kept status; echo note >~/note'
postern diff >../said/diff.txt

# A checkout with uncommitted work.
postern run --branch idea -- sh -c 'echo idea >idea; git add idea; git commit -qm idea; echo draft >draft'

# A named run's record, of version 2, and its screen.
postern run --runner local --name kept -d -t -- sh -c 'printf "\033[?1049h\033[Htitle"
  for n in $(seq 700); do printf "\033[3;1H%01000d" 0; done; printf "\033[3;1H\033[Jlast"; exit 3'
await sh -c "node '$cli' ls --json | grep ended"
postern ls --json >../said/ls.json

# A durable hold, and a commit that has not come home.
echo '{ "version": 1, "warm": 0 }' >../watch.json
node "$cli" watch --mailbox ../mailbox --workspace . --root ../service/root --state ../service/state --config ../watch.json &
watcher=$!
await grep -q ready ../mailbox/host.json
postern launch --mailbox ../mailbox -d --durable -- sh -c 'echo so far; until [ -e go ]; do sleep 0.1; done
  git commit -q --allow-empty -m stranded; mv go went; exec sleep 600'
await grep -q far ../mailbox/req-0.out
kill -KILL $watcher
touch go
await test -e went
rm went
docker rm --force $(docker ps --quiet --filter "volume=$top/work")

# Saved settings.
postern run --save --hide .env -e GREETING=hello -- true

# The record, of version 1, of a run that was killed along with the process that would have removed it.
cd ../other
node "$cli" run --runner local -- sh -c 'echo up; exec sleep 600' >../said/up </dev/null &
run=$!
await test -s ../said/up
kill -STOP $run
kill -KILL $(ps -o pid=,args= --ppid $run | awk '/sweeper/ { print $1 }') $run

rm ../said/{up,port}
find "$top" -type s -delete
tar -czf "$archive" --numeric-owner --sort=name -C "$top" .
