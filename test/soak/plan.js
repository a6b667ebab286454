/** The Park-Miller generator: a whole number below `bound` at each call. */
export function seededRandom(seed) {
  let state = (seed % 2_147_483_646) + 1;
  return (bound) => {
    state = (state * 48_271) % 2_147_483_647;
    return state % bound;
  };
}

/** As in a service, most commands run in a sandbox that is open already. */
const FRESH_IN_100 = 6;

/** Whom a fault can strike. Any other comes with any request. */
const STRIKES = {
  "launcher SIGKILL": (request) => request.launcher === "CLI",
  "guest SIGKILL": (request) => !request.durable,
};

export const kindOf = ({ launcher, fresh, durable }) =>
  `${launcher}, ${fresh ? "fresh sandbox" : "open sandbox"}${durable ? ", durable" : ""}`;

/** The seed fixes the requests, and which fault comes with which. How they interleave is up to the machine. */
export function plan({ requests, seed, faultEvery, faults }) {
  const random = seededRandom(seed);
  const due = [];
  let drawn = 0;
  return Array.from({ length: requests }, (_, id) => {
    const fresh = random(100) < FRESH_IN_100;
    const request = {
      id,
      fresh,
      launcher: random(fresh ? 2 : 50) === 0 ? "CLI" : "SDK",
      durable: random(2) === 0,
      exit: random(4),
      pause: random(5) === 0,
      // A few are larger than all that a guest keeps of its output.
      bytes: random(50) === 0 ? 4_000_000 + random(1_000_000) : random(20_000),
    };
    if (random(faultEvery) === 0) due.push(faults[drawn++ % faults.length]);
    const at = due.findIndex((kind) => STRIKES[kind]?.(request) ?? true);
    return at === -1 ? request : { ...request, fault: { kind: due.splice(at, 1)[0], afterMs: random(400) } };
  });
}
