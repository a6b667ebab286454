import { environment, messageOf, milliseconds, PosternError, quote, text } from "@postern/protocol";
import * as z from "zod";

const READY_WITHIN_MS = 120_000;
const words = () => z.union([text.min(1), z.array(text).min(1)], "must be a shell line, or a list of words");

const service = () =>
  z.strictObject({
    image: text.regex(/^\w[\w.:/@-]*$/, "must be an image's name, such as postgres:17"),
    env: environment.optional().describe("Its variables, which the sandbox may come to see"),
    command: z.array(text).optional().describe("In place of the image's CMD"),
    entrypoint: z.array(text).min(1).optional().describe("In place of the image's ENTRYPOINT"),
    user: z.int().min(0).optional().describe("The id of its user and group, in place of the image's"),
    ready: z
      .strictObject({
        port: z.int().min(0).max(65_535).optional().describe("Must take connections; 0 to wait for no port"),
        command: words().optional().describe("Must then exit 0 in the service's container"),
        timeoutMs: milliseconds.optional().describe(`How long it may take; ${READY_WITHIN_MS} if absent`),
      })
      .optional(),
  });

export const services = () =>
  z.record(
    z
      .string()
      .regex(
        /^[a-z]([a-z0-9_-]{0,48}[a-z0-9])?$/,
        "must be named in lower-case letters, digits, - and _, as in db or test-db",
      ),
    service(),
  );

/** A service as the user wrote it. */
export type GivenService = z.output<ReturnType<typeof service>>;

/** A container on each sandbox's own loopback. */
export interface Service extends Omit<GivenService, "env" | "ready"> {
  name: string;
  env: Record<string, string>;
  /** The user that owns its data in the official images, for where it cannot start as root. */
  usualUser: number;
  /** What is absent is taken from the image, where the runner can read that. */
  ready: { port: number | undefined; command: string[] | undefined; timeoutMs: number };
}

interface KnownImage {
  names: RegExp;
  port: number;
  portVariable?: string;
  /** The image does not start without a password, or else this variable. Only its sandbox can reach it. */
  open?: { unless: RegExp; set: Record<string, string> };
  /** For a server that takes connections before it serves them. `own` is the user's check. */
  check?(port: number, own: string[] | undefined): string[];
}

/** MongoDB's entry point has this file while its first server runs, on the same port, and would pass any check. */
const AFTER_MONGO_SET_UP = 'test ! -e /tmp/docker-entrypoint-temp-mongod.pid && exec "$@"';

const KNOWN_IMAGES: KnownImage[] = [
  {
    names: /^(postgres|postgis|pgvector|timescaledb)$/,
    port: 5432,
    portVariable: "PGPORT",
    open: { unless: /^POSTGRES_(PASSWORD|HOST_AUTH_METHOD)/, set: { POSTGRES_HOST_AUTH_METHOD: "trust" } },
    check: (port, own) => own ?? ["pg_isready", "--host=127.0.0.1", `--port=${port}`, "--username=postgres"],
  },
  {
    names: /^(mysql|mariadb)$/,
    port: 3306,
    portVariable: "MYSQL_TCP_PORT",
    open: { unless: /^(MYSQL|MARIADB)_\w*(ROOT|EMPTY)_PASSWORD/, set: { MYSQL_ALLOW_EMPTY_PASSWORD: "yes" } },
  },
  { names: /^(redis|valkey)$/, port: 6379 },
  { names: /^mongo$/, port: 27_017, check: (_, own = ["true"]) => ["/bin/sh", "-c", AFTER_MONGO_SET_UP, "sh", ...own] },
  { names: /^memcached$/, port: 11_211 },
  { names: /^rabbitmq$/, port: 5672 },
];

/** Fills in what an official image needs, so that its name is enough. */
function resolveService(name: string, { env = {}, ready = {}, ...given }: GivenService): Service {
  const [repository = "", tag = ""] = given.image.replace(/^.*\//, "").split(/[:@]/);
  const known = KNOWN_IMAGES.find(({ names }) => names.test(repository));
  const moved = /(?:^| )(?:-p ?|(?:--|-c )port[= ])(\d+)/.exec(given.command?.join(" ") ?? "")?.[1];
  const port = ready.port ?? (known && (Number(moved ?? env[known.portVariable ?? ""]) || known.port));
  const isClosed = Object.entries(env).some(([variable, value]) => value && known?.open?.unless.test(variable));
  const command = typeof ready.command === "string" ? ["/bin/sh", "-c", ready.command] : ready.command;
  const isAlpine = tag.includes("alpine") || repository === "timescaledb";
  return {
    ...given,
    name,
    env: { ...env, ...(!isClosed && known?.open?.set) },
    usualUser: known?.port === 5432 && isAlpine ? 70 : 999,
    ready: {
      port,
      command: port && known?.check ? known.check(port, command) : command,
      timeoutMs: ready.timeoutMs ?? READY_WITHIN_MS,
    },
  };
}

/** A profile's services. Throws `invalid_config` for a runner that has none, and for two that want one port. */
export function resolveServices(given: Record<string, GivenService>, runner: string): Service[] {
  const refuse = (message: string) => new PosternError("invalid_config", message);
  const all = Object.entries(given).map(([name, own]) => resolveService(name, own));
  for (const { name, ready } of all) {
    if (runner !== "docker" && runner !== "kubernetes") {
      throw refuse(`service ${name} needs an engine, and the ${runner} runner has none: use --runner docker`);
    }
    const rival = all.find((other) => ready.port && other.name !== name && other.ready.port === ready.port);
    if (!rival) continue;
    const fault = `services ${name} and ${rival.name} share the sandbox's loopback, and both want port ${ready.port}`;
    throw refuse(`${fault}: give one another port, in its env or command`);
  }
  return all;
}

/** The command of a health check, as an image or a Compose file has it. */
export function healthCommand([form, ...words]: string[] = []): string[] | undefined {
  if (form === "CMD-SHELL") return ["/bin/sh", "-c", words.join(" ")];
  return form === "CMD" ? words : undefined;
}

/** Reads `NAME=IMAGE`, or `NAME=` and a service as the config has it. The schema checks the parts. */
export function serviceFrom(flag: string): [string, unknown] {
  const [name = "", value] = flag.split(/=(.*)/s);
  const refuse = (fault: string) => new PosternError("invalid_config", `--service ${quote(flag)} ${fault}`);
  if (!value) throw refuse("is not NAME=IMAGE: write it as in db=postgres:17");
  try {
    return [name, value.startsWith("{") ? JSON.parse(value) : { image: value }];
  } catch (error) {
    throw refuse(`is not valid JSON after the name: ${messageOf(error)}`);
  }
}
