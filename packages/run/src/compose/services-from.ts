import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, relative } from "node:path";
import { clip, codeOf, debugFailure, messageOf, PosternError, printable, quote, userPath } from "@postern/protocol";
import {
  type CommandName,
  type GivenService,
  healthCommand,
  hidePredicate,
  type Plan,
  resolvePlan,
} from "@postern/settings";
import { isWithin, realPath, runProgram, slotsIn, UntrustedFolder, withPlaceholdersAt } from "@postern/system";
import { dump, load } from "js-yaml";
import { composeProgram } from "./machine-facts.ts";

const MOST_BYTES = 1024 * 1024;
const ANSWER_MS = 60_000;
/** Compose sees no other key, since some would have it read any file that a sandbox has named. */
const TAKEN = ["image", "environment", "command", "entrypoint", "healthcheck"];

type Notice = (message: string) => void;
type Words = string | string[] | null;

/** A service as `compose config` prints it. */
interface ComposeService {
  image: string;
  environment?: Record<string, unknown>;
  command?: Words;
  entrypoint?: Words;
  healthcheck?: { test?: Words; disable?: boolean };
}

/** Follows no link: by one, a sandbox could choose another project's file, and the `.env` beside that. */
function read(path: string): Buffer {
  const real = realPath(path);
  if (real !== path) throw new Error(`it leads through a link, which a sandbox may have made, to ${quote(real)}`);
  using top = new UntrustedFolder(isWithin(process.cwd(), path) ? process.cwd() : dirname(path));
  return top.readFile(relative(top.name, path), MOST_BYTES).bytes;
}

/** The `.env` beside the file, as a sandbox would have it: a service's variables are not safe from its sandbox. */
function dotenvIn(folder: string, { workspace = ".", hide, profiles }: Plan): Buffer {
  const hidden = [hide, ...Object.values(profiles).map((profile) => profile.hide)].map(hidePredicate);
  const path = relative(realPath(workspace), join(folder, ".env"));
  try {
    const text = hidden.some((isHidden) => isHidden(path)) ? "" : read(join(folder, ".env")).toString("latin1");
    const secrets = slotsIn(text).filter(({ secret }) => secret);
    return Buffer.from(withPlaceholdersAt(text, secrets).replace(/\bCOMPOSE_/g, "_COMPOSE_"), "latin1");
  } catch (error) {
    return debugFailure("reading a Compose file's .env")(error) ?? Buffer.alloc(0);
  }
}

/** Why an entry is the project's own program or an optional tool, and no service for a sandbox. */
function whyLeftOut({ image, build, profiles, volumes }: Record<string, unknown>): string | undefined {
  const sources: unknown[] = Array.isArray(volumes) ? volumes.map((one) => one?.source ?? one) : [];
  if (build) return "is built";
  if (sources.some((source) => typeof source === "string" && /^\.\/?(:|$)/.test(source))) return "mounts the project";
  if (profiles) return "has profiles";
  return image ? undefined : "names no image";
}

/** The parts of a Compose file that are taken, and the names of all the rest. */
function partition(document: unknown): { services: Record<string, object>; ignored: string[] } {
  const { services: all, ...others } = Object(document);
  const ignored = Object.keys(others).filter((key) => !/^(version$|name$|x-)/.test(key));
  const services = Object.entries(Object(all)).flatMap(([name, given]) => {
    const entries = Object.entries(Object(given));
    const reason = whyLeftOut(Object(given));
    const rest = entries.flatMap(([key]) => (TAKEN.includes(key) ? [] : `${name}.${key}`));
    ignored.push(...(reason ? [`${name} (it ${reason})`] : rest));
    return reason ? [] : [[name, Object.fromEntries(entries.filter(([key]) => TAKEN.includes(key)))]];
  });
  return { services: Object.fromEntries(services), ignored };
}

/** Has Compose check the services, and fill in their variables from `dotenv` alone. */
async function askCompose(services: object, dotenv: Buffer, notice: Notice): Promise<Record<string, ComposeService>> {
  const cwd = mkdtempSync(join(tmpdir(), "postern-"));
  try {
    writeFileSync(join(cwd, ".env"), dotenv);
    writeFileSync(join(cwd, "compose.yaml"), dump({ services }));
    const [file = "", ...args] = await composeProgram(process.env);
    const words = [...args, "--project-name", "postern", "--file", "compose.yaml", "config"];
    // The file can ask for any variable, and others of Docker's hold logins. This one says where its plugins are.
    const options = { cwd, inherit: [/^DOCKER_CONFIG$/], timeout: ANSWER_MS };
    const { failure, stdout, stderr } = await runProgram(file, words, options);
    const said = printable(clip(stderr.trim().replace(/\s*\n\s*/g, " "), 1000));
    if (failure) throw new Error(`\`docker compose config\` failed: ${said || failure}`);
    if (said) notice(`Compose, which takes variables from .env and not from this shell, says: ${said}`);
    // Its output is a Compose file again, in which a dollar sign is doubled.
    return Object(load(stdout.replaceAll("$$", "$"))).services;
  } finally {
    rmSync(cwd, { recursive: true });
  }
}

/** Compose 1 leaves a line as it is, and Compose 2 splits it like this. */
function wordsOf(given: Words | undefined): string[] | undefined {
  const unquoted = (_: string, single?: string, double?: string, escaped?: string) =>
    single ?? escaped ?? double?.replace(/\\(["\\])/g, "$1") ?? "";
  const words =
    typeof given === "string"
      ? given
          .match(/(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|\S)+/gs)
          ?.map((word) => word.replace(/'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)/gs, unquoted))
      : given;
  return words?.length ? words : undefined;
}

function asService({ image, environment = {}, command, entrypoint, healthcheck = {} }: ComposeService): GivenService {
  const env = Object.entries(environment).flatMap(([name, value]) => (value === null ? [] : [[name, `${value}`]]));
  const { test, disable } = healthcheck;
  const check = healthCommand(typeof test === "string" ? ["CMD-SHELL", test] : (test ?? []));
  return {
    image,
    env: env.length > 0 ? Object.fromEntries(env) : undefined,
    command: wordsOf(command),
    entrypoint: wordsOf(entrypoint),
    ready: check && !disable ? { command: check } : undefined,
  };
}

/** Gives the flags with `--services-from` turned into `--service` entries. So `--save` keeps those, and not the path. */
export async function withServicesFrom<Flags extends object>(
  command: CommandName,
  flags: Flags,
  notice: Notice,
): Promise<Flags> {
  const { servicesFrom: file, service: typed = [] } = flags as { servicesFrom?: string; service?: string[] };
  if (file === undefined) return flags;
  const plan = resolvePlan(command, flags);
  try {
    const path = userPath(file);
    const { services, ignored } = partition(load(read(path).toString()));
    const rest = ignored.length > 0 ? `; ignored: ${printable(clip(ignored.join(", "), 1000))}` : "";
    if (Object.keys(services).length === 0) throw new Error(`it has no service that runs from an image${rest}`);
    const taken = Object.entries(await askCompose(services, dotenvIn(dirname(path), plan), notice));
    notice(`from ${quote(file)}: ${printable(taken.map(([name, { image }]) => `${name}=${image}`).join(", "))}${rest}`);
    const entries = taken.map(([name, given]) => `${name.toLowerCase()}=${JSON.stringify(asService(given))}`);
    const isTyped = (entry: string) => typed.some((own) => own.split("=")[0] === entry.split("=")[0]);
    return { ...flags, servicesFrom: undefined, service: [...entries.filter((entry) => !isTyped(entry)), ...typed] };
  } catch (error) {
    const fault = codeOf(error)
      ? `it cannot be read (${codeOf(error)})`
      : printable(messageOf(error).split("\n")[0] ?? "");
    const wayOut = "mend that, or name each with --service NAME=IMAGE";
    throw new PosternError("invalid_config", `--services-from ${quote(file)}: ${fault}: ${wayOut}`);
  }
}
