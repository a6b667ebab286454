import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import { PROGRAM } from "../compose/stack.js";
import { docker, NODE_IMAGE } from "../rig/engines.js";
import { postern } from "../rig/programs.js";
import { scratch } from "../rig/scratch.js";
import { POSTGRES_IMAGE, provideDatabase } from "../services/images.js";
import { cloned, interleave, POSTERN, whole } from "./measure.js";
import { timesAsLong } from "./rows.js";

/** What a script does without Postern: start it, ask until it is ready, run a command beside it, and remove it. */
async function byHand(image) {
  const trust = ["--env", "POSTGRES_HOST_AUTH_METHOD=trust"];
  const id = await docker(["run", "--detach", "--network", "none", ...trust, image]);
  try {
    const ask = () => execa("docker", ["exec", id, "pg_isready", "--host=127.0.0.1"], { reject: false });
    for (let tries = 0; (await ask()).failed; await sleep(100)) if (++tries > 600) throw new Error("no PostgreSQL");
    await whole(["docker", "run", "--rm", "--network", `container:${id}`, NODE_IMAGE, "true"]);
  } finally {
    await docker(["rm", "--force", "--volumes", id]);
  }
}

export async function service(cleanup) {
  const image = await provideDatabase(POSTGRES_IMAGE);
  const place = { cwd: await cloned(scratch(cleanup)), env: { XDG_STATE_HOME: scratch(cleanup) } };
  const ours = () => whole([...POSTERN, "run", "--service", `db=${image}`, "--", "true"], place);
  const times = await interleave({ peer: () => byHand(image), ours }, { rounds: 7, pauseMs: 300 });
  const peer = "docker run, pg_isready until ready, docker run true, docker rm";
  return [timesAsLong("postern run --service db=postgres -- true", times.ours, peer, times.peer, 1.25)];
}

/** A written stack from `up` to its command's exit, beside a stack whose one container exits at once. */
export async function stack(cleanup) {
  const env = { XDG_STATE_HOME: scratch(cleanup) };
  const { stderr } = await postern(["compose", "--", "true"], {
    cwd: await cloned(scratch(cleanup)),
    env,
    reject: true,
  });
  const folders = { ours: dirname(/wrote (.*)/.exec(stderr)[1]), peer: scratch(cleanup) };
  writeFileSync(join(folders.peer, "compose.yaml"), `services: { one: { image: ${NODE_IMAGE}, command: ["true"] } }`);
  const compose = (cwd, ...words) => execa(PROGRAM[0], [...PROGRAM.slice(1), ...words], { cwd, stdin: "ignore" });
  const works = Object.entries(folders).map(([name, cwd]) => {
    cleanup.add(() => compose(cwd, "down", "--volumes"));
    return [name, () => compose(cwd, "up", "--abort-on-container-exit")];
  });
  const times = await interleave(Object.fromEntries(works), { rounds: 5, pauseMs: 300 });
  return [timesAsLong("docker compose up of a stack that runs true", times.ours, "of one container", times.peer)];
}
