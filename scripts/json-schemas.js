import { proxyConfigSchema } from "@postern/egress/config";
import { settingsSchema } from "@postern/host/settings/schema";
import { hostSchema, progressSchema, resultSchema } from "@postern/protocol/answers";
import { controlSchema } from "@postern/protocol/control";
import { requestSchemas } from "@postern/protocol/request";
import * as z from "zod";

/** The text of each file in docs/schemas/, by name. */
export function jsonSchemas() {
  const schemas = {
    request: z.union(Object.values(requestSchemas)),
    control: controlSchema,
    result: resultSchema,
    progress: progressSchema,
    host: hostSchema,
    config: settingsSchema.extend({ proxy: proxyConfigSchema.optional() }),
  };
  return Object.fromEntries(
    Object.entries(schemas).map(([name, schema]) => [
      `${name}.json`,
      `${JSON.stringify(z.toJSONSchema(schema, { io: "input" }), null, 2)}\n`,
    ]),
  );
}
