import { copyFileSync, mkdirSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { rootCertificates } from "node:tls";
import { SYSTEM_CA_FILES } from "@postern/protocol";
import { smallText, startOf } from "../small-files.ts";

/** Each replaces a program's list of authorities: OpenSSL, Go and Python; curl; git; requests; pip; Cargo; AWS. */
const BUNDLE_VARIABLES = [
  "SSL_CERT_FILE",
  "CURL_CA_BUNDLE",
  "GIT_SSL_CAINFO",
  "REQUESTS_CA_BUNDLE",
  "PIP_CERT",
  "CARGO_HTTP_CAINFO",
  "AWS_CA_BUNDLE",
];

/**
 * All that is set before there is an authority to add. The others would override what a program is told in its own
 * settings, such as git's `http.sslCAInfo` or the `verify` of a session in requests.
 */
const EARLY_VARIABLES = ["SSL_CERT_FILE", "PIP_CERT", "NODE_EXTRA_CA_CERTS"];

/** A bundle's first certificate lies within this. */
const START_BYTES = 16 * 1024;

const certificatesOf = (text: string): string[] =>
  text.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
const certificatesIn = (path = ""): string[] => certificatesOf(smallText(path));
const firstIn = (path: string): string[] => certificatesOf(startOf(path, START_BYTES)).slice(0, 1);
const pem = (certificates: string[]): string => certificates.map((one) => `${one}\n`).join("");

const number = (bytes: number, value: number) => Buffer.from(value.toString(16).padStart(bytes * 2, "0"), "hex");
const sized = (bytes: number, data: Buffer) => Buffer.concat([number(bytes, data.length), data]);

/** A JVM reads no PEM. This is its JKS format, version 2, sealed with the password that its own store has. */
function javaKeyStore(certificates: string[]): Buffer {
  const entries = certificates.flatMap((pem, index) => [
    number(4, 2),
    sized(2, Buffer.from(`ca-${index}`)),
    number(8, 0),
    sized(2, Buffer.from("X.509")),
    sized(4, Buffer.from(pem.replace(/-----[A-Z ]+-----/g, ""), "base64")),
  ]);
  const store = Buffer.concat([number(4, 0xfeedfeed), number(4, 2), number(4, certificates.length), ...entries]);
  const seal = process.getBuiltinModule("node:crypto").createHash("sha1");
  seal.update(Buffer.from("changeit", "utf16le").swap16()).update("Mighty Aphrodite").update(store);
  return Buffer.concat([store, seal.digest()]);
}

/**
 * Writes the image's authorities and these into `folder`, and returns the variables that make programs use them. It is
 * called again when there are more, so that a program which starts after that finds them under the same names.
 */
export function trust(certificates: string[], folder: string, env: Record<string, string>): Record<string, string> {
  const write = (name: string, content: string | Buffer | { copyOf: string }) => {
    const path = join(folder, name);
    // A command may have emptied /tmp.
    mkdirSync(folder, { recursive: true });
    if (typeof content === "object" && "copyOf" in content) copyFileSync(content.copyOf, `${path}.new`);
    else writeFileSync(`${path}.new`, content);
    renameSync(`${path}.new`, path);
    return path;
  };
  const usual = [env.SSL_CERT_FILE ?? "", ...SYSTEM_CA_FILES].find((path) => firstIn(path).length > 0);
  const added = [...BUNDLE_VARIABLES.flatMap((name) => certificatesIn(env[name])), ...certificates];
  const all = () => [...new Set([...(usual ? certificatesIn(usual) : rootCertificates), ...added])];
  // Most sandboxes add nothing, and to take the system's bundle apart would lengthen each one's start.
  const bundle = write("ca-bundle.pem", usual && added.length === 0 ? { copyOf: usual } : pem(all()));
  const extra = [...certificatesIn(env.NODE_EXTRA_CA_CERTS), ...certificates];
  const variables = {
    ...Object.fromEntries(BUNDLE_VARIABLES.map((name) => [name, bundle])),
    // Bun warns at each start about a file with none, so that one repeats an authority of the image.
    NODE_EXTRA_CA_CERTS: write("ca.pem", pem(extra.length > 0 ? extra : firstIn(bundle))),
  };
  if (certificates.length === 0) {
    // The image or the user may name a file that is still to be made.
    const isFree = (name: string) => !env[name] || certificatesIn(env[name]).length > 0;
    return Object.fromEntries(
      Object.entries(variables).filter(([name]) => EARLY_VARIABLES.includes(name) && isFree(name)),
    );
  }
  const java = `-Djavax.net.ssl.trustStore=${write("ca-bundle.jks", javaKeyStore(all()))}`;
  return { ...variables, JAVA_TOOL_OPTIONS: `${java} ${env.JAVA_TOOL_OPTIONS ?? ""}`.trim() };
}
