// Images of this machine's PostgreSQL and Redis, which start as the official ones do: as root, and then as user 999.
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { execaSync } from "execa";
import { docker, noBusybox, unless } from "../rig/engines.js";
import { findProgram } from "../rig/programs.js";
import { Cleanup, scratch } from "../rig/scratch.js";

export const POSTGRES_IMAGE = "localhost/postern-test/postgres:1";
export const REDIS_IMAGE = "localhost/postern-test/redis:1";

const MAJOR = fs.existsSync("/usr/lib/postgresql") ? fs.readdirSync("/usr/lib/postgresql").at(-1) : undefined;
const POSTGRES_BIN = `/usr/lib/postgresql/${MAJOR}/bin`;

export const noDatabases = () =>
  noBusybox() ??
  unless(
    fs.existsSync(`${POSTGRES_BIN}/initdb`) && findProgram("redis-server"),
    "PostgreSQL and Redis are not installed",
  );

const dropTo = (user) =>
  `exec /usr/bin/setpriv --reuid ${user} --regid ${user} --clear-groups --nnp --inh-caps=-all --bounding-set=-all -- "$0" "$@"`;

// The first server has only a socket, and is stopped again: a check that asks there is answered too early.
const POSTGRES_ENTRY = `#!/bin/sh
set -e
case $1 in -*) set -- postgres "$@" ;; esac
[ "$1" = postgres ] || exec "$@"
chmod 700 "$PGDATA" || :
chmod 3775 /var/run/postgresql || :
if [ "$(id -u)" = 0 ]; then
  chown -R postgres "$PGDATA" /var/run/postgresql
  ${dropTo("postgres")}
fi
if [ -z "$POSTGRES_PASSWORD" ] && [ "$POSTGRES_HOST_AUTH_METHOD" != trust ]; then
  echo "Error: set POSTGRES_PASSWORD, or POSTGRES_HOST_AUTH_METHOD=trust" >&2
  exit 1
fi
user=\${POSTGRES_USER:-postgres}
database=\${POSTGRES_DB:-$user}
initdb --username="$user" --no-sync
echo "listen_addresses = '*'" >>"$PGDATA/postgresql.conf"
pg_ctl -o "-c listen_addresses=''" -w start
[ "$database" = postgres ] || psql -U "$user" -d postgres -c "CREATE DATABASE $database"
pg_ctl -m fast -w stop
exec "$@"
`;

const REDIS_ENTRY = `#!/bin/sh
set -e
case $1 in -*) set -- redis-server "$@" ;; esac
if [ "$1" = redis-server ] && [ "$(id -u)" = 0 ]; then
  chown -R redis .
  ${dropTo("redis")}
fi
exec "$@"
`;

const settings = (env, port, volume, command) => ({
  Env: [`PATH=/usr/local/bin:/usr/bin:/bin:${POSTGRES_BIN}`, ...env],
  ExposedPorts: { [`${port}/tcp`]: {} },
  Volumes: { [volume]: {} },
  WorkingDir: volume,
  Entrypoint: ["docker-entrypoint.sh"],
  Cmd: [command],
});

export const RECIPES = {
  [POSTGRES_IMAGE]: {
    user: "postgres",
    entry: POSTGRES_ENTRY,
    programs: () => ["postgres", "initdb", "pg_ctl", "pg_isready", "psql"].map((name) => join(POSTGRES_BIN, name)),
    data: [
      `/usr/share/postgresql/${MAJOR}`,
      "/usr/share/zoneinfo",
      ...["plpgsql", "dict_snowball"].map((name) => `/usr/lib/postgresql/${MAJOR}/lib/${name}.so`),
    ],
    own: ["/var/lib/postgresql/data", "/var/run/postgresql"],
    config: settings(["PGDATA=/var/lib/postgresql/data"], 5432, "/var/lib/postgresql/data", "postgres"),
  },
  [REDIS_IMAGE]: {
    user: "redis",
    entry: REDIS_ENTRY,
    programs: () => ["redis-server", "redis-cli"].map(findProgram),
    data: [],
    own: ["/data"],
    config: settings([], 6379, "/data", "redis-server"),
  },
};

/** Writes an image's files as a tar archive. */
export function packDatabase(image, archive, cleanup) {
  const { user, entry, programs, data, own } = RECIPES[image];
  const root = scratch(cleanup);
  const write = (path, text, mode) => {
    fs.mkdirSync(dirname(join(root, path)), { recursive: true });
    fs.writeFileSync(join(root, path), text, { mode });
  };
  const all = [...programs(), findProgram("setpriv")];
  const libraries = execaSync("ldd", all).stdout.match(/\/\S+(?= \(0x)/g);
  for (const path of new Set([...all, ...libraries, ...data])) {
    fs.cpSync(fs.realpathSync(path), join(root, path), { recursive: true, verbatimSymlinks: true });
  }
  const busybox = findProgram("busybox");
  write("bin/busybox", fs.readFileSync(busybox), 0o755);
  for (const applet of execaSync(busybox, ["--list"], { lines: true }).stdout) {
    if (applet !== "busybox") fs.symlinkSync("busybox", join(root, "bin", applet));
  }
  write("usr/local/bin/docker-entrypoint.sh", entry, 0o755);
  write("etc/passwd", `root:x:0:0::/root:/bin/sh\n${user}:x:999:999::/tmp:/bin/sh\n`, 0o644);
  write("etc/group", `root:x:0:\n${user}:x:999:\n`, 0o644);
  for (const folder of ["/tmp", ...own]) {
    fs.mkdirSync(join(root, folder), { recursive: true });
    fs.chmodSync(join(root, folder), 0o1777);
    if (folder !== "/tmp" && process.getuid() === 0) fs.chownSync(join(root, folder), 999, 999);
  }
  execaSync("tar", ["-cf", archive, "--numeric-owner", "--mode=go+rX", "-C", root, "."]);
}

/** Gives the engine that `env` names one of the two images, unless it has it. A sandbox can use it too, for its client. */
export async function provideDatabase(image, env = {}) {
  if (await docker(["images", "--quiet", image], env)) return image;
  const cleanup = new Cleanup();
  const archive = join(scratch(cleanup), "image.tar");
  packDatabase(image, archive, cleanup);
  const { Env, ExposedPorts, WorkingDir, Entrypoint, Cmd } = RECIPES[image].config;
  const changes = [
    ...Env.map((variable) => `ENV ${variable}`),
    `EXPOSE ${Object.keys(ExposedPorts)}`,
    `VOLUME ${WorkingDir}`,
    `WORKDIR ${WorkingDir}`,
    `ENTRYPOINT ${JSON.stringify(Entrypoint)}`,
    `CMD ${JSON.stringify(Cmd)}`,
  ];
  await docker(["import", ...changes.flatMap((line) => ["--change", line]), archive, image], env);
  await cleanup.run();
  return image;
}
