import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { docker, NODE_IMAGE } from "../rig/engines.js";
import { scratch } from "../rig/scratch.js";
import { interleave, SHARED, served, whole } from "./measure.js";
import { timesAsFast, under } from "./rows.js";

const [FOLDERS, FILES_EACH] = [50, 100];
const WRITES = 500;

function smallFiles(root) {
  for (let folder = 0; folder < FOLDERS; folder++) {
    mkdirSync(join(root, `${folder}`), { recursive: true });
    // Each differs, since a run's record stores equal files once.
    for (let file = 0; file < FILES_EACH; file++)
      writeFileSync(join(root, `${folder}/${file}.txt`), `${folder}/${file}`.padEnd(1000, "x"));
  }
  return root;
}

async function sandboxOnSharedTree(cleanup) {
  const { postern } = await served(cleanup, [], ({ env }) => Object.assign(env, SHARED));
  return postern.open();
}

/** Both sides copy into a folder that is mounted from the same disk, and out again. */
export async function trees(cleanup) {
  const { site, postern } = await served(cleanup);
  const [box, shared] = [await postern.open(), await sandboxOnSharedTree(cleanup)];
  const mount = ["--volume", `${scratch(cleanup)}:/work`];
  const container = await docker(["run", "--detach", "--network", "none", ...mount, NODE_IMAGE, "sleep", "3600"]);
  cleanup.add(() => docker(["rm", "--force", container]));
  const source = smallFiles(join(site.dir, "source"));
  let copies = 0;
  const roundTrip = (copyIn, copyOut) => async () => {
    const [inside, back] = [`/work/copy-${++copies}`, join(site.dir, `back-${copies}`)];
    await copyIn(inside);
    await copyOut(inside, back);
    if (readdirSync(join(back, `${FOLDERS - 1}`)).length !== FILES_EACH) throw new Error("the copy was not whole");
  };
  const through = ({ files }) =>
    roundTrip(
      (inside) => files.upload(source, inside),
      (inside, back) => files.download(inside, back),
    );
  const works = {
    peer: roundTrip(
      (inside) => whole(["docker", "cp", source, `${container}:${inside}`]),
      (inside, back) => whole(["docker", "cp", `${container}:${inside}`, back]),
    ),
    ours: through(box),
    shared: through(shared),
  };
  const times = await interleave(works, { rounds: 3, pauseMs: 200 });
  return [
    timesAsFast("5,000 small files in and out", times.ours, "docker cp", times.peer, 0.5),
    timesAsFast("5,000 small files in and out, on a shared tree", times.shared, "docker cp", times.peer),
  ];
}

export async function writes(cleanup) {
  const box = await (await served(cleanup)).postern.open();
  const shared = await sandboxOnSharedTree(cleanup);
  // Each differs, since a write that changes nothing has nothing to bring home or record.
  let written = 0;
  async function writeAll({ files }) {
    for (let file = 0; file < WRITES; file++)
      await files.write(`written/${file}.txt`, `${written++}`.padEnd(1000, "x"));
  }
  const times = await interleave({ ours: () => writeAll(box), shared: () => writeAll(shared) }, { rounds: 3 });
  return [
    under(`${WRITES} single writes, one after another`, times.ours.median / 1000, " s", 3),
    under(`${WRITES} single writes, on a shared tree`, times.shared.median / 1000, " s"),
  ];
}
