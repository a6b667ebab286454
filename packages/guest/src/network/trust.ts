import { mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { rootCertificates } from "node:tls";
import { debugFailure, SYSTEM_CA_FILES } from "@postern/protocol";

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

function certificatesIn(path: string | undefined): string[] {
  if (!path) return [];
  try {
    return readFileSync(path, "latin1").match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  } catch (error) {
    return debugFailure("reading certificates")(error) ?? [];
  }
}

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
  const write = (name: string, content: string | Buffer) => {
    const path = join(folder, name);
    // A command may have emptied /tmp.
    mkdirSync(folder, { recursive: true });
    writeFileSync(`${path}.new`, content);
    renameSync(`${path}.new`, path);
    return path;
  };
  const pem = (list: string[]) => list.map((certificate) => `${certificate}\n`).join("");
  const usual = [env.SSL_CERT_FILE, ...SYSTEM_CA_FILES]
    .map((path) => certificatesIn(path))
    .find(({ length }) => length);
  const named = BUNDLE_VARIABLES.flatMap((name) => certificatesIn(env[name]));
  const all = [...new Set([...(usual ?? rootCertificates), ...named, ...certificates])];
  const bundle = write("ca-bundle.pem", pem(all));
  const extra = [...certificatesIn(env.NODE_EXTRA_CA_CERTS), ...certificates];
  const variables = {
    ...Object.fromEntries(BUNDLE_VARIABLES.map((name) => [name, bundle])),
    // Bun warns at each start about a file with none, so that one repeats an authority of the image.
    NODE_EXTRA_CA_CERTS: write("ca.pem", pem(extra.length > 0 ? extra : all.slice(0, 1))),
  };
  if (certificates.length === 0) {
    // The image or the user may name a file that is still to be made.
    const isFree = (name: string) => !env[name] || certificatesIn(env[name]).length > 0;
    return Object.fromEntries(
      Object.entries(variables).filter(([name]) => EARLY_VARIABLES.includes(name) && isFree(name)),
    );
  }
  const java = `-Djavax.net.ssl.trustStore=${write("ca-bundle.jks", javaKeyStore(all))}`;
  return { ...variables, JAVA_TOOL_OPTIONS: `${java} ${env.JAVA_TOOL_OPTIONS ?? ""}`.trim() };
}
