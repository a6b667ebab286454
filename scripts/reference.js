// The text of docs/reference.md, from the table of settings and the commands' declarations.
import { createProgram } from "../packages/cli/src/program/program.ts";
import { LIMITS, SANDBOX_LIMITS } from "../packages/settings/src/limits.ts";
import { ROWS, SECTIONS, variableFor } from "../packages/settings/src/table.ts";
import { jsonSchemas } from "./json-schemas.js";

/** The variables that give no setting of the table. */
const OTHER_VARIABLES = {
  POSTERN_CONTROL: "gives `--control`",
  POSTERN_BASE_IMAGE: "what the default image is built on",
  POSTERN_ENGINE_SOCKET: "the engine's socket, for a Compose stack",
  "POSTERN_AGENT, POSTERN_PROMPT, POSTERN_COMMAND": "what a Compose stack runs",
  POSTERN_LOG_FORMAT: "a Compose stack's `--log-format`",
  "POSTERN_BASE, POSTERN_PREBUILT": "how the repository's `compose.yaml` builds its image",
  "NODE_DEBUG=postern": "shows ignored failures and stack traces",
};

/** These have a table of their own. */
const NESTED = ["profiles", "agents", "kubernetes", "journal"];

const code = (text) => (text ? `\`${text}\`` : "");
const prose = (text = "") =>
  text.replace(/(?<!`[^`\s]*)[*<|]/g, "\\$&").replace(/^[A-Z](?![A-Z])/, (first) => first.toLowerCase());
const table = (head, rows) =>
  [head, head.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");

function shown(name, value) {
  if (value === undefined || typeof value === "object" || value === false) return "";
  const power = name.endsWith("Bytes") ? [3, 2, 1].find((power) => value % 1024 ** power === 0) : undefined;
  return power ? `${value / 1024 ** power}${" KMG"[power]}iB` : String(value);
}

const withDefault = (help, name, value) =>
  [prose(help), shown(name, value) && `(default: ${shown(name, value)})`].filter(Boolean).join(" ");

/** A flag that several commands have is described for the first. */
function commandRows(parent, prefix = "", described = new Set()) {
  return parent.commands
    .filter((command) => command.description())
    .flatMap((command) => {
      const shared = ROWS.filter(([, { commands }]) => commands?.includes(prefix.trim() || command.name()));
      const sharedFlags = shared.flatMap(([, { flag, opposite }]) => [flag, opposite?.[0]]);
      const own = command.options
        .filter(({ flags, hidden }) => !hidden && !sharedFlags.includes(flags))
        .map(({ flags, description, defaultValue }) => {
          const whole = `<br>${code(flags)} ${withDefault(description, flags, defaultValue)}`;
          if (flags === "--json" || described.has(whole)) return `<br>${code(flags)}`;
          described.add(whole);
          return whole;
        });
      const words = command.registeredArguments.map((one) => {
        const word = one.name() + (one.variadic ? "..." : "");
        return one.required ? `<${word}>` : `[${word}]`;
      });
      const row = [code([prefix + command.name(), ...words].join(" ")), prose(command.description()) + own.join("")];
      return [row, ...commandRows(command, `${command.name()} `, described)];
    });
}

function settingRow([
  name,
  { flag, opposite, commands = [], config, key = name, variable, saved, help, default: usual },
]) {
  const inConfig = config && `${code(config === "proxy" ? `proxy.${key}` : key)}${config === "profile" ? "¹" : ""}`;
  const names = [code(flag), code(opposite?.[0]), inConfig, variable && code(variableFor(name))].filter(Boolean);
  return [names.join("<br>") || "after `--`", withDefault(help, name, usual), commands.join(", "), saved ?? ""];
}

/** The commands that most of a section's flags have are named once, above its table. */
function settingsTable(section) {
  const rows = Object.entries(section)
    .filter(([name]) => !NESTED.includes(name))
    .map(settingRow);
  const lists = rows.map(([, , commands]) => commands).filter(Boolean);
  const count = (list) => lists.filter((other) => other === list).length;
  const [usual] = lists.toSorted((one, other) => count(other) - count(one));
  const short = rows.map((row) => (row[2] === usual ? row.with(2, "") : row));
  return `Flags are for ${usual.split(", ").map(code).join(", ")}, unless noted.\n\n${table(["Names", "Meaning", "Commands", "Saved"], short)}`;
}

function nestedRows() {
  const { journal, kubernetes, agents, profiles, proxy } = JSON.parse(jsonSchemas()["config.json"]).properties;
  const groups = {
    "profiles.NAME": profiles.additionalProperties,
    "agents.NAME": agents.additionalProperties,
    "proxy.routes.NAME": proxy.properties.routes.additionalProperties,
    "proxy.limits": proxy.properties.limits,
    journal,
    kubernetes,
  };
  const inTable = ROWS.filter(([, { config }]) => config === "profile").map(([name]) => name);
  return Object.entries(groups).map(([group, { properties }]) => {
    const keys = Object.entries(properties).filter(([key]) => group !== "profiles.NAME" || !inTable.includes(key));
    const listed = keys.map(
      ([key, field]) => code(key) + (shown(key, field.default) && ` (${shown(key, field.default)})`),
    );
    return [code(group), listed.join(", ")];
  });
}

export function referencePage() {
  const settings = Object.entries(SECTIONS).map(([title, section]) => `### ${title}\n\n${settingsTable(section)}`);
  const limits = Object.entries(LIMITS).map(([name, [, usual, help]]) => [
    code(name) + (name in SANDBOX_LIMITS ? "¹" : ""),
    shown(name, usual),
    prose(help),
  ]);
  const variables = Object.entries(OTHER_VARIABLES).map(([names, help]) => [
    names.split(", ").map(code).join(", "),
    help,
  ]);
  return `# Reference

<!-- Written by \`make schemas\`. -->

## Commands

Each has its own flags here, described where they first appear. More are under [Settings](#settings).

${table(["Command", "What it does"], commandRows(createProgram("")))}

## Settings

A setting's names are its flag, its key in the config file and its variable. A profile can also set those marked ¹.

What \`--save\` keeps as \`run\` holds for \`postern run\`; as \`network\`, also for \`compose\`; as \`sandbox\`, also for \`watch\`,
\`doctor\` and \`postern/host\`.

${settings.join("\n\n")}

### Nested keys

Defaults are in brackets. The [schema](schemas/config.json) has their types and meanings.

${table(["Under", "Keys"], nestedRows())}

## Limits

Set one under \`limits\`, by \`--limit NAME=VALUE\`, or by a variable such as \`${variableFor("limit_memoryBytes")}\`.

${table(["Limit", "Default", "What it bounds"], limits)}

## Other variables

${table(["Variable", "Meaning"], variables)}
`;
}
