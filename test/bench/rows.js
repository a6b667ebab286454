// The kinds of row in the report. Each says its figure, its target and whether that is met.

export function timesAsFast(work, ours, peerName, peer, target) {
  const ratio = peer.median / ours.median;
  const judged = target && { target: `${target}×`, met: ratio >= target };
  return { work, ours, peerName, peer, ratio, figure: `${ratio.toFixed(2)}× as fast`, ...judged };
}

export function within(work, ours, peerName, peer, mostMs) {
  const extraMs = ours.median - peer.median;
  const figure = `${extraMs < 0 ? "" : "+"}${extraMs.toFixed(1)} ms`;
  return { work, ours, peerName, peer, extraMs, figure, target: `within ${mostMs} ms`, met: extraMs <= mostMs };
}

export function under(work, value, unit, most) {
  const figure = `${value.toFixed(value < 10 ? 2 : 0)}${unit}`;
  return { work, value, figure, target: `under ${most}${unit}`, met: value < most };
}

export function table(rows) {
  const ms = (value) => value?.toFixed(value < 100 ? 1 : 0);
  const time = (side) => (side ? `${ms(side.median)}${side.p95 ? ` (${ms(side.p95)})` : ""}` : "");
  const cells = [
    ["Work", "ms (p95)", "Peer", "ms (p95)", "Result", "Target"],
    ...rows.map((row) => [
      row.work,
      time(row.ours),
      row.peerName ?? "",
      time(row.peer),
      row.figure,
      row.target ? `${row.target}${row.met ? "" : ", MISSED"}` : "",
    ]),
  ];
  const widths = cells[0].map((_, column) => Math.max(...cells.map((row) => row[column].length)));
  cells.splice(
    1,
    0,
    widths.map((width) => "-".repeat(width)),
  );
  return cells.map((row) => `| ${row.map((cell, column) => cell.padEnd(widths[column])).join(" | ")} |`).join("\n");
}
