import { expect, test } from "vitest";
import { onEveryPlatform } from "../rig/suites.js";

onEveryPlatform("what a command starts outside its process group", (site) => {
  /** The shell exits 0 if the process whose id is in the file has not ended. */
  const lives = (name) => `grep -qv ') Z ' /proc/$(cat ${name})/stat`;
  const sleeper = (name) => `sh -c 'trap "" TERM; echo $$ >${name}; exec sleep 700'`;
  const written = (...names) => `until ${names.map((name) => `test -s ${name}`).join(" && ")}; do sleep 0.05; done`;

  test("ends with a stop of that command, and another command's goes on", async () => {
    const sandbox = site().send({ op: "open" });
    const sh = (script) => ({ argv: ["sh", "-c", script], sandbox });
    await site().ask(sh(`(setsid ${sleeper("other")} >/dev/null 2>&1 &); ${written("other")}`));
    const detach = `setsid ${sleeper("job")} & (env -i PATH="$PATH" setsid ${sleeper("daemon")} &)`;
    const stopped = site().send(sh(`${detach}; ${written("job", "daemon")}; echo up; wait`));
    await site().printed(stopped, "up");
    site().control(stopped, { action: "abort" });
    expect((await site().answer(stopped)).error).toBe("aborted");

    const living = ["job", "daemon", "other"].map((name) => `${lives(name)} && echo ${name}`).join("; ");
    expect((await site().ask(sh(`${living}; kill -9 $(cat other)`))).out).toBe("other\n");
    site().control(sandbox, { action: "abort" });
    await site().answer(sandbox);
  });
});
