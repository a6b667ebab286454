import { chmodSync, existsSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { HOME_DIR, LENT_DIR, NAME_SERVER } from "@postern/protocol";
import { type Mount, type Owner, type Profile, shortHash } from "@postern/settings";
import { writeWhole } from "@postern/system";
import type { SystemFiles } from "../policy/specification.ts";
import { ZONES_DIR, zoneFile } from "./preferences.ts";
import { runtimeCommand } from "./runtime.ts";

/** For each option ssh takes the first value that it reads, so the user's and the image's own come before these. */
const SSH_CONFIG = `Include /etc/ssh/ssh_config.d/*.conf
Host * !localhost !127.0.0.1 !::1
  ProxyCommand env NODE_OPTIONS= NODE_USE_ENV_PROXY= ${runtimeCommand("ssh-proxy.cjs").join(" ")} %h %p
Host *
  GlobalKnownHostsFile /etc/ssh/ssh_known_hosts ${LENT_DIR}/known_hosts
`;

/** A login shell's /etc/profile sets PATH anew, and then reads this. */
const PROFILE = `case ":$PATH:" in
  *":$HOME/.local/bin:"*) ;;
  *) if [ -d "$HOME/.local/bin" ]; then PATH=$HOME/.local/bin:$PATH; fi ;;
esac
`;

/** Leaves a file that is right already alone, since a running container may have it mounted. Returns its path. */
export function provideFile(path: string, text: string | Buffer): string {
  if (!existsSync(path) || !readFileSync(path).equals(Buffer.from(text))) {
    writeWhole(path, text, { mode: 0o644, fsync: false });
    chmodSync(path, 0o644);
  }
  return path;
}

/** Writes the small files that every sandbox mounts. */
export function provideSystemFiles(
  parent: string,
  { uid, gid }: Owner,
  zone: string | undefined,
  profiles: Profile[],
): SystemFiles {
  const folder = join(parent, `sandbox-files-${uid}-${gid}`);
  const files = {
    "/etc/passwd": `user:x:${uid}:${gid}:user:${HOME_DIR}:/bin/sh\nroot:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n`,
    "/etc/group": `user:x:${gid}:\nroot:x:0:\nnogroup:x:65534:\n`,
    // An answer may wait for the user to allow the name.
    "/etc/resolv.conf": `nameserver ${NAME_SERVER}\noptions timeout:30 attempts:3\n`,
    "/etc/ssh/ssh_config": SSH_CONFIG,
    "/etc/profile.d/postern.sh": PROFILE,
  };
  const mount = (target: string, name: string, text: string | Buffer): Mount => ({
    source: provideFile(join(folder, name), text),
    target,
    readOnly: true,
  });
  const mounts = Object.entries(files).map(([target, text]) => mount(target, basename(target), text));
  const rules = zoneFile(zone);
  if (zone && rules)
    mounts.push(mount(join(ZONES_DIR, zone), `zone-${zone.replaceAll("/", ".")}`, readFileSync(rules)));
  const hostsFile = (hosts: string[]) => {
    const text = `127.0.0.1 localhost sandbox\n::1 localhost\n${hosts.map((name) => `127.0.0.1 ${name}\n`).join("")}`;
    return mount("/etc/hosts", hosts.length > 0 ? `hosts-${shortHash(text)}` : "hosts", text);
  };
  return { folder, mounts: new Map(profiles.map(({ name, hosts }) => [name, [...mounts, hostsFile(hosts)]])) };
}
