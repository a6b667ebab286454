import { execa } from "execa";
import { chosenPort } from "../ports/sockets.js";
import { docker, NODE_IMAGE } from "../rig/engines.js";
import { peakMegabytes } from "../rig/processes.js";
import { Project } from "../run/project.js";
import { interleave } from "./measure.js";
import { timesAsFast, under } from "./rows.js";

const SERVER = `const megabyte = Buffer.alloc(1e6);
  http.createServer((request, reply) => {
    reply.setHeader("Content-Length", 500e6);
    stream.Readable.from(Array(500).fill(megabyte)).pipe(reply);
  }).listen(3000, () => console.log("listening"));`;

async function download(port, through = []) {
  const curl = ["curl", "-fsS", "--noproxy", "*", "--retry", "5", "--retry-all-errors", "-o", "/dev/null"];
  const [file, ...args] = [...through, ...curl, "-w", "%{size_download}", `http://127.0.0.1:${port}`];
  if ((await execa(file, args)).stdout !== "500000000") throw new Error("the download was not whole");
}

export async function port(cleanup) {
  const start = async (...args) => {
    const id = await docker(["run", "--detach", "--rm", ...args]);
    cleanup.add(() => docker(["rm", "--force", id]));
    return id;
  };
  const server = await start("-p", "127.0.0.1::3000", NODE_IMAGE, "node", "-e", SERVER);
  const peerPort = (await docker(["port", server, "3000"])).split(":").at(-1);
  // A private engine publishes in a network namespace of its own, which a container on the host's network shares.
  const beside = await start("--network", "host", NODE_IMAGE, "sleep", "3600");
  const pid = await docker(["inspect", "--format", "{{.State.Pid}}", beside]);
  const through = process.getuid() === 0 ? ["nsenter", "--net", "--target", pid] : [];

  const run = new Project(cleanup).run(["-p", "0:3000", "--", "node", "-e", SERVER]);
  cleanup.add(() => run.kill() && run);
  const [ownPort] = await Promise.all([chosenPort(run), run.printed("listening")]);
  const works = { peer: () => download(peerPort, through), ours: () => download(ownPort) };
  const times = await interleave(works, { rounds: 3 });
  return [
    timesAsFast("500 MB from a published port", times.ours, "docker run -p", times.peer, 0.4),
    under("postern run's peak memory meanwhile", peakMegabytes(run.pid), " MB", 250),
  ];
}
