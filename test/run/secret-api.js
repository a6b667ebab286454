import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { certify, companyProxy } from "../ports/company-proxy.js";
import { listening } from "../ports/sockets.js";
import { scratch } from "../rig/scratch.js";

export const VALUE = "real-7d41c09be35a62f8d1c4";

export const holdsValue = ({ authorization = "" }) =>
  `${authorization} ${Buffer.from(authorization.replace(/^Basic /, ""), "base64")}`.includes(VALUE);

const echo = ({ headers }, reply) =>
  reply.end(`${holdsValue(headers) ? "known" : "unknown"} ${headers.authorization}\n`);

/** An HTTPS server that a run reaches as `name`. By default it says whether it got VALUE, and echoes the header. */
export async function secretApi(cleanup, name = "api.test", serve = echo) {
  const folder = scratch(cleanup);
  await certify(folder, name);
  const [key, cert] = ["key.pem", "cert.pem"].map((file) => readFileSync(join(folder, file)));
  const port = await listening(cleanup, createServer({ key, cert }, serve));
  const { flags } = await companyProxy(cleanup, { [`${name}:443`]: port });
  return [...flags, "--ca", join(folder, "ca.pem")];
}
