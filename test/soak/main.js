// make soak ARGS="--seed 7 --requests 200 --faultEvery 20 --rounds 10"
import { parseArgs } from "node:util";
import { soak } from "./soak.js";
import { soakWorkTree } from "./work-tree.js";

const number = { type: "string" };
const { values } = parseArgs({
  options: { seed: number, requests: number, launchers: number, faultEvery: number, rounds: number },
});
const options = Object.fromEntries(Object.entries(values).map(([name, text]) => [name, Number(text)]));
const { kinds, ...report } = await soak({
  ...options,
  onProgress: (done) => done % 500 === 0 && console.error(`${done} requests in ${Math.round(process.uptime())} s`),
});
const { lost, doubled, leaked, wrong, durableInterrupted } = report;
console.table(Object.fromEntries(Object.entries(kinds).sort()));
console.log(report);
console.log(
  `${lost} lost, ${doubled} doubled, ${leaked} leaked, ${wrong} wrong, ${durableInterrupted} durable runs interrupted`,
);

const tree = await soakWorkTree(options);
const faults = ["lost", "exposed", "diverged", "wrong"];
console.log(tree);
console.log(`in the work tree: ${faults.map((name) => `${tree[name].length} ${name}`).join(", ")}`);
const inTree = faults.flatMap((name) => tree[name]).length;
process.exitCode = lost + doubled + leaked + wrong + durableInterrupted + inTree === 0 ? 0 : 1;
