// make soak ARGS="--seed 7 --requests 200"
import { parseArgs } from "node:util";
import { soak } from "./soak.js";

const { values } = parseArgs({
  options: { seed: { type: "string" }, requests: { type: "string" }, launchers: { type: "string" } },
});
const options = Object.fromEntries(Object.entries(values).map(([name, text]) => [name, Number(text)]));
const report = await soak({ ...options, onProgress: (done) => done % 100 === 0 && console.error(`${done} requests`) });
console.log(report);
console.log(`${report.lost} lost, ${report.doubled} doubled, ${report.leaked} leaked, ${report.wrong} wrong`);
process.exitCode = report.lost + report.doubled + report.leaked + report.wrong === 0 ? 0 : 1;
