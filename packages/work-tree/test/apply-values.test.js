import { placeholderFor } from "@postern/system";
import { describe, expect, test } from "vitest";
import { newFolders } from "./two-folders.js";

const DOTENV = "PORT=3000\nDB_PASSWORD=hunter2\n";

describe("apply", () => {
  test("keeps the user's values in a dotenv file that a sandbox edited, and diff shows none of them", async () => {
    const { run, user, diff, apply, undo } = newFolders({ ".env": DOTENV });
    await run("echo DEBUG=1 >>.env");
    const shown = await diff();
    expect(shown).toContain("+DEBUG=1");
    expect(shown).not.toContain("hunter2");
    await apply();
    expect(user("cat .env")).toBe(`${DOTENV}DEBUG=1\n`);
    expect(await run("cat .env")).toBe(`PORT=3000\nDB_PASSWORD=${placeholderFor("DB_PASSWORD")}\nDEBUG=1\n`);
    await undo();
    expect(user("cat .env")).toBe(DOTENV);
  });

  test.for(["mv app web", "mv app/.env app/.env.local; echo PORT=1 >app/.env"])(
    "does not leave a placeholder as all there is of a value, after %s",
    async (script) => {
      const { run, user, apply } = newFolders({ "app/.env": DOTENV });
      await run(script);
      expect((await apply()).refusals.join()).toContain("it has your DB_PASSWORD");
      expect(user("cat app/.env")).toBe(DOTENV);
    },
  );
});
