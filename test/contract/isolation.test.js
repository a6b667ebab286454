import { expect, test } from "vitest";
import { onEveryPlatform } from "../rig/suites.js";

onEveryPlatform("a sandbox", (site, platform) => {
  const shown = async (script) => (await site().sh(script)).stdout.trim();
  const isolating = (name, body) =>
    test(name, ({ skip }) => {
      skip(!platform.isolated, "the local runner has no isolation");
      return body();
    });

  isolating("has no capability, gains no privilege, and is under a seccomp filter", async () => {
    const status = await shown("cat /proc/self/status");
    for (const line of [/CapEff:\s+0+\n/, /CapBnd:\s+0+\n/, /NoNewPrivs:\s+1/, /Seccomp:\s+2/])
      expect(status).toMatch(line);
  });

  isolating("has no route, but has localhost", async () => {
    expect(await shown("tail -n +2 /proc/net/route")).toBe("");
    expect(await shown("cat /etc/hosts")).toMatch(/127\.0\.0\.1\s+localhost/);
  });

  isolating("has a read-only root and runtime, and a /tmp that runs programs", async () => {
    expect(await shown("for dir in / /bin /etc /.postern; do touch $dir/x 2>/dev/null && echo $dir; done")).toBe("");
    expect(await shown("printf '#!/bin/sh\\necho ran' >/tmp/x && chmod +x /tmp/x && /tmp/x")).toBe("ran");
  });

  isolating("sees neither the mailbox, nor a socket, nor another home", async () => {
    await site().sh("touch ~/other-homes-file", ["--home", "other"]);
    const names = "-name 'req-*.json' -o -name other-homes-file -o -type s";
    expect(await shown(`find / \\( -path /proc -o -path /sys \\) -prune -o \\( ${names} \\) -print 2>/dev/null`)).toBe(
      "",
    );
  });

  isolating("knows its user by name", async () => {
    expect(await shown("id -un")).toMatch(/^[a-z]+$/);
  });

  isolating("keeps a request's variables out of the guest's own process", async () => {
    const run = await site().sh("cat /proc/$PPID/environ", ["-e", "PRIVATE=for-the-command"]);
    // A guest whose stream is a socket lets no command look at it.
    expect(run.stdout + run.stderr).toMatch(/PATH=|Permission denied/);
    expect(run.stdout).not.toContain("for-the-command");
  });
});
