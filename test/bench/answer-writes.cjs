// Runs in a sandbox. When ping.txt changes, it writes to pong.txt how long that took to show, and the time.
const { readFileSync, writeFileSync } = require("node:fs");

/** So that the answer does not share a pass of the sync with the question. */
const PAUSE_MS = 150;
const now = () => performance.timeOrigin + performance.now();

let last = "";
setInterval(() => {
  let sentAt = "";
  try {
    sentAt = readFileSync("ping.txt", "utf8");
  } catch (error) {
    if (error.code !== "ENOENT") throw error;
  }
  if (sentAt === "stop") process.exit();
  if (!sentAt || sentAt === last) return;
  last = sentAt;
  const inwards = now() - Number(sentAt);
  setTimeout(() => writeFileSync("pong.txt", `${sentAt} ${inwards} ${now()}`), PAUSE_MS);
}, 2);
