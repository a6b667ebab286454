import { expect, test } from "vitest";
import { newFolders } from "../../work-tree/test/two-folders.js";
import { keySources } from "../src/work-tree/copy-policy.ts";

test("the dotenv file that a bound secret names keeps its value from sandboxes, whatever it is called", async () => {
  const { workspace, run } = newFolders({ "pay.conf": "PAY=plain-words\n", ".env": "MAIL=plain-words\n" });
  const secrets = { PAY: { dotenv: "pay.conf" }, MAIL: { dotenv: ".env" } };
  const seen = await run("ls -A; cat .env", { keys: keySources({ secrets }, workspace) });
  expect(seen).toMatch(/^\.env\nMAIL=postern-withheld-MAIL-\w+\n$/);
});
