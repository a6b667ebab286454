export interface Patience {
  /** A run that has printed nothing for this long gives way to one that waits. */
  silenceMs: number;
  /** One that keeps printing gives way when the next has waited this long. */
  waitMs: number;
}

export const PATIENCE: Patience = { silenceMs: 2000, waitMs: 10_000 };

/** With this many waiting, nobody keeps the screen while it has nothing to show. */
const CROWD = 200;

/** When the run on the screen, having shown all it has, must give way. */
export function turnEndsAt(
  current: { activeAt: number },
  queue: { first: { queuedAt: number }; size: number },
  { silenceMs, waitMs }: Patience,
): number {
  return queue.size >= CROWD ? 0 : Math.min(current.activeAt + silenceMs, queue.first.queuedAt + waitMs);
}
