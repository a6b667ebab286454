import * as z from "zod";
import { hostSchema, progressSchema, resultSchema } from "../packages/protocol/src/answers.ts";
import { controlSchema } from "../packages/protocol/src/control.ts";
import { requestSchemas } from "../packages/protocol/src/request.ts";
import { configSchema } from "../packages/settings/src/schema.ts";

/** The text of each file in docs/schemas/, by name. */
export function jsonSchemas() {
  const schemas = {
    request: z.union(Object.values(requestSchemas)),
    control: controlSchema,
    result: resultSchema,
    progress: progressSchema,
    host: hostSchema,
    config: configSchema,
  };
  return Object.fromEntries(
    Object.entries(schemas).map(([name, schema]) => [
      `${name}.json`,
      `${JSON.stringify(z.toJSONSchema(schema, { io: "input" }), null, 2)}\n`,
    ]),
  );
}
