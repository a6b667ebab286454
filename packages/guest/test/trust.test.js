import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { rootCertificates } from "node:tls";
import { SYSTEM_CA_FILES } from "@postern/protocol";
import { expect, test } from "vitest";
import { scratch } from "../../../test/rig/scratch.js";
import { testCleanup } from "../../../test/rig/suites.js";
import { trust } from "../src/network/trust.ts";

const certificate = (body) => `-----BEGIN CERTIFICATE-----\n${body}\n-----END CERTIFICATE-----`;
const certificatesIn = (path) => readFileSync(path, "latin1").match(/-----BEGIN[^-]+-----[^-]+-----END[^-]+-----/g);

test("the bundle has the system's authorities, and each added one once", () => {
  const folder = scratch(testCleanup());
  const system = SYSTEM_CA_FILES.find(existsSync);
  const usual = system ? certificatesIn(system) : rootCertificates;
  const early = trust([], folder, {});
  expect(Object.keys(early).sort()).toEqual(["NODE_EXTRA_CA_CERTS", "PIP_CERT", "SSL_CERT_FILE"]);
  expect([certificatesIn(early.SSL_CERT_FILE), certificatesIn(early.NODE_EXTRA_CA_CERTS)]).toEqual([usual, [usual[0]]]);

  const added = certificate("QUJD");
  const later = trust([added, added, usual[1]], folder, {});
  expect(certificatesIn(later.SSL_CERT_FILE)).toEqual([...usual, added]);
  expect(readFileSync(join(folder, "ca-bundle.jks")).readUInt32BE(8)).toBe(usual.length + 1);
});

test("the image's own SSL_CERT_FILE takes the place of the system's, with nothing but its certificates", () => {
  const folder = scratch(testCleanup());
  const [own, added] = [certificate("T1dO"), certificate("QUJD")];
  writeFileSync(join(folder, "own.pem"), `a note\n${own}`);
  const { SSL_CERT_FILE } = trust([added], folder, { SSL_CERT_FILE: join(folder, "own.pem") });
  expect(readFileSync(SSL_CERT_FILE, "utf8")).toBe(`${own}\n${added}\n`);
});
