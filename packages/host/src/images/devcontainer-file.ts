import { existsSync, readFileSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { decodeText, messageOf, PosternError, quote, userPath, validate } from "@postern/protocol";
import { isWithin, namesIn, realPath } from "@postern/system";
import JSON5 from "json5";
import * as z from "zod";

const MAX_BYTES = 1024 * 1024;
const LOCAL_VARIABLE = /\$\{(?:localEnv|env):([^:}]*)(?::([^}]*))?\}/g;

const word = z.string().regex(/^[^-]/, "must not be empty or start with a dash").optional();
const build = z.object({
  dockerfile: word,
  context: word,
  target: word,
  args: z.record(z.string().regex(/^\w+$/, "is not a variable's name"), z.coerce.string()).optional(),
});
/** All that says what is in the image. Parsing drops the rest. */
const imagePart = z.object({
  image: word,
  build: build.optional(),
  dockerFile: word,
  context: word,
  features: z.record(z.string(), z.unknown()).optional(),
  overrideFeatureInstallOrder: z.array(z.string()).optional(),
  containerUser: word,
  remoteUser: word,
});

const KINDS: [kind: string, keys: RegExp][] = [
  ["mounts", /^(mounts|workspaceMount)$/],
  ["privileges", /^(privileged|capAdd|securityOpt|runArgs|build\.options)$/],
  ["commands for this machine", /^initializeCommand$/],
  ["commands for the container", /Command$|^entrypoint$/],
  ["ports", /^(forwardPorts|appPort)$/],
  ["variables", /^(containerEnv|remoteEnv|localEnv:.*)$/],
];

/** A line for each kind of thing that these keys ask for, and that no sandbox gets from them. */
export function ignoredLines(keys: string[]): string[] {
  const kindOf = (key: string) => KINDS.find(([, pattern]) => pattern.test(key))?.[0];
  return KINDS.flatMap(([kind]) => {
    const found = [...new Set(keys)].filter((key) => kindOf(key) === kind);
    return found.length > 0 ? `ignored its ${kind}: ${found.join(", ")}` : [];
  });
}

export function findDevcontainer(project: string, named: string | true): string {
  if (named !== true) return userPath(named);
  const folder = join(project, ".devcontainer");
  const usual = [join(folder, "devcontainer.json"), `${folder}.json`].find(existsSync);
  const others = namesIn(folder).map((name) => join(folder, name, "devcontainer.json"));
  const [only, ...more] = usual ? [usual] : others.filter(existsSync);
  if (only && more.length === 0) return only;
  const fault = only ? "several dev containers" : "no .devcontainer/devcontainer.json";
  throw new PosternError("invalid_config", `${quote(project)} has ${fault}: name a file with --devcontainer FILE`);
}

/** What a devcontainer.json says of its image. A sandbox can edit the file, so it reaches nothing outside the project. */
export function readDevcontainer(file: string, project: string) {
  const asked: string[] = [];
  function inProject(path: string): string {
    const real = realPath(resolve(dirname(file), path));
    if (!isWithin(project, real)) throw new Error(`${quote(path)} leads out of the project: keep it inside`);
    if (!existsSync(real)) throw new Error(`${quote(path)} does not exist: check the path`);
    return real;
  }
  function filledIn(_key: string, value: unknown): unknown {
    if (typeof value !== "string") return value;
    const text = value
      .replace(/\$\{localWorkspaceFolder(Basename)?\}/g, (_, short) => (short ? basename(project) : project))
      .replace(LOCAL_VARIABLE, (_, name, fallback = "") => (asked.push(`localEnv:${name}`) ? fallback : ""));
    if (text.match(LOCAL_VARIABLE)) throw new Error(`${quote(value)} has one variable within another: write it out`);
    return text;
  }
  try {
    const stats = statSync(isWithin(project, file) ? inProject(file) : file);
    if (!stats.isFile() || stats.size > MAX_BYTES) throw new Error("it is not a file of up to 1 MiB");
    const whole = JSON5.parse(decodeText(readFileSync(file)), filledIn);
    const { dockerFile, context, ...config } = validate(imagePart, whole, "invalid_config", "field");
    if (whole.dockerComposeFile) throw new Error("it uses Compose: build that service, and name its image with --from");
    const dockerfile = config.build?.dockerfile ?? dockerFile;
    if (!dockerfile && !config.image) throw new Error("it names no image: add image or build.dockerfile");
    const folder = config.build?.context ?? context ?? dirname(dockerfile ?? ".");
    const paths = dockerfile && { dockerfile: inProject(dockerfile), context: inProject(folder) };
    const localFeatures = Object.keys(config.features ?? {}).filter((name) => /^[./]/.test(name));
    const stray = localFeatures.find((name) => !name.startsWith("./") || name.includes(".."));
    if (stray) throw new Error(`the feature ${quote(stray)} is not beneath the file's folder: move it there`);
    return {
      config: { ...config, build: paths ? { ...config.build, ...paths } : undefined },
      localFeatures: localFeatures.map((name) => ({ name, path: inProject(name) })),
      asked: [...Object.keys(whole), ...(whole.build?.options ? ["build.options"] : []), ...asked],
    };
  } catch (error) {
    throw new PosternError("invalid_config", `${quote(file)} cannot be used: ${messageOf(error)}`);
  }
}
