import { environment, text } from "@postern/protocol";
import * as z from "zod";

export const BUILT_IN_AGENTS = ["claude", "codex", "gemini", "opencode", "qwen"] as const;

const inHome = () =>
  text.regex(/^(?![/~])(?!(.*\/)?\.\.(\/|$)).+$/, 'must be a path from the home, such as ".agent/config"');

const ownAgent = () =>
  z
    .strictObject({
      npm: text
        .regex(/^(@\w[\w.-]*\/)?\w[\w.-]*(@\w[\w.-]*)?$/, "must be a package's name, perhaps with @VERSION")
        .optional()
        .describe("The package that its image adds to the default one"),
      image: text.min(1).optional().describe("An image that has the agent already"),
      command: text
        .regex(/^[\w/][\w./-]*$/, "must be a program alone: put its arguments in args")
        .optional()
        .describe("Its program; the agent's name if absent"),
      route: text.min(1).describe("The proxy's route to its model"),
      env: environment.default({}).describe("{url} stands for the route's address, and {key} for the placeholder key"),
      args: z.array(text).default([]).describe("Go before the user's arguments"),
      prompt: z.array(text).default([]).describe("Go before the text of --prompt"),
      files: z.record(inHome(), text).default({}).describe("Written in the home when missing, with {url} and {key}"),
      conversations: z.array(inHome()).default([]).describe("The folders in the home of which each branch has its own"),
      import: z.array(inHome()).default([]).describe("What --import-settings copies from the user's home"),
    })
    .refine(({ npm, image }) => (npm === undefined) !== (image === undefined), "must have either npm or image");

const ownName = () =>
  z
    .string()
    .regex(/^(?=.{1,40}$)[a-z\d]+(-[a-z\d]+)*$/, "must be a name of small letters, digits and dashes")
    .refine((name) => !BUILT_IN_AGENTS.some((one) => one === name), "is a built-in agent: choose another name");

export const ownAgents = () => z.record(ownName(), ownAgent());

export type OwnAgent = z.output<ReturnType<typeof ownAgent>>;
export type OwnAgents = Record<string, OwnAgent>;
