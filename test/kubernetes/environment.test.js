import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { newSite } from "../rig/suites.js";

test("a pod has the work tree at both paths, the scratch folders, and the watcher's time zone", async () => {
  const site = await newSite("kubernetes");
  writeFileSync(join(site.workspace, ".env"), "KEY=1");
  site.env.TZ = "Asia/Tokyo";
  await site.start([], { warm: 0, workPath: "/workspace", hide: [".env"] });
  const script = `pwd; echo one >file; cat /work/file; ls -A /work; date +%Z
    touch /var/tmp/file && head -c 80000000 /dev/zero >/dev/shm/large`;
  expect(await site.sh(script)).toMatchObject({ exitCode: 0, stdout: "/workspace\none\nfile\nJST\n" });
});
