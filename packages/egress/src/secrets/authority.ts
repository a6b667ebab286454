import "reflect-metadata";
import { KeyObject, randomUUID, webcrypto } from "node:crypto";
import { createSecureContext, type SecureContext } from "node:tls";
import { AsnConvert } from "@peculiar/asn1-schema";
import {
  GeneralName,
  GeneralSubtree,
  GeneralSubtrees,
  id_ce_nameConstraints,
  NameConstraints,
} from "@peculiar/asn1-x509";
import * as x509 from "@peculiar/x509";
import ipaddr from "ipaddr.js";
import type { Rule } from "../policy/rules.ts";
import { isAddress } from "../policy/target.ts";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const DAY_MS = 86_400_000;

export interface Authority {
  /** As PEM. */
  certificate: string;
  issue(host: string): Promise<SecureContext>;
}

const newKeys = (extractable: boolean) => webcrypto.subtle.generateKey(ALGORITHM, extractable, ["sign", "verify"]);

/** A kind of name with no entry would be unlimited, so each kind has one that no server can have. */
function limitTo(rules: Rule[]): x509.Extension {
  const names = [...new Set([...rules.map(({ host }) => host), "invalid", "0.0.0.0"])].map((host) => {
    if (!isAddress(host)) return new GeneralName({ dNSName: host });
    return new GeneralName({ iPAddress: `${host}/${ipaddr.parse(host).toByteArray().length * 8}` });
  });
  const permittedSubtrees = new GeneralSubtrees(names.map((base) => new GeneralSubtree({ base })));
  const constraints = AsnConvert.serialize(new NameConstraints({ permittedSubtrees }));
  return new x509.Extension(id_ce_nameConstraints, true, constraints);
}

/** An authority for the rules' hosts and the names beneath them. Its key cannot be exported, and ends with the process. */
export async function makeAuthority(rules: Rule[]): Promise<Authority> {
  const [own, servers] = await Promise.all([newKeys(false), newKeys(true)]);
  const issuer = `O=Postern, CN=Postern proxy ${randomUUID()}`;
  const issuerKey = await x509.AuthorityKeyIdentifierExtension.create(own.publicKey);
  // A sandbox on another machine has another clock, and a service's proxy may run for years.
  const validity = { notBefore: new Date(Date.now() - DAY_MS), notAfter: new Date(Date.now() + 3650 * DAY_MS) };

  async function sign(subject: string, publicKey: webcrypto.CryptoKey, more: x509.Extension[]): Promise<string> {
    const extensions = [issuerKey, await x509.SubjectKeyIdentifierExtension.create(publicKey), ...more];
    const signer = { issuer, signingKey: own.privateKey, signingAlgorithm: ALGORITHM };
    const made = await x509.X509CertificateGenerator.create({ subject, publicKey, extensions, ...signer, ...validity });
    return made.toString("pem");
  }

  const key = KeyObject.from(servers.privateKey).export({ type: "pkcs8", format: "pem" });
  return {
    certificate: await sign(issuer, own.publicKey, [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      limitTo(rules),
    ]),
    async issue(host) {
      const cert = await sign("O=Postern", servers.publicKey, [
        new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
        new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
        new x509.SubjectAlternativeNameExtension([{ type: isAddress(host) ? "ip" : "dns", value: host }]),
      ]);
      return createSecureContext({ key, cert });
    },
  };
}
