import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { User } from "../named/user.js";
import { NODE_IMAGE, noDocker } from "../rig/engines.js";
import { skipAll } from "../rig/suites.js";
import { KEY } from "./project.js";

skipAll(noDocker());

/** Shows each line that it is given, and at the end all that was copied in. */
const AGENT = `#!/bin/sh
echo ready
while read -r line && [ "$line" != end ]; do echo "got $line" | tr -d '\\033'; done
cat /tmp/pasted-* >copied
`;

test("a pasted image is copied in, unless --hide covers it", async () => {
  const user = new User();
  user.env.ANTHROPIC_API_KEY = KEY;
  user.write("bin/claude", AGENT);
  for (const name of ["shown.gif", "private/hidden.gif"]) user.write(name, `GIF8 ${name}`);
  symlinkSync(join(user.work, "private"), join(user.dir, "link"));
  const flags = ["--agent", "claude", "--image", NODE_IMAGE, "-e", "PATH=/work/bin:/usr/bin:/bin"];
  const terminal = user.terminal(["run", ...flags, "--hide", "private"], { cols: 400 });
  await terminal.shows("ready");
  const paths = [
    join(user.work, "private/hidden.gif"),
    join(user.dir, "link/hidden.gif"),
    join(user.work, "shown.gif"),
  ];
  for (const path of paths) terminal.type(`\x1b[200~${path}\x1b[201~\r`);
  terminal.type("end\r");
  expect(await terminal.ended).toBe(0);
  expect(user.read("copied")).toBe("GIF8 shown.gif");
  expect(terminal.raw.match(/hidden\.gif could not be copied in: .*hide covers/g)).toHaveLength(2);
});
