import { PosternError } from "./errors.ts";

/** Steady milliseconds. The `performance` global loads a dozen modules, which a short-lived process would notice. */
export const steadyMs = (): number => process.uptime() * 1000;

/** The longest delay that a timer can hold, in milliseconds (24 days). */
export const MAX_DELAY_MS = 2 ** 31 - 1;

const STEP_MS = 1000;
/** A step that is later than this was not merely slow. */
const MOST_LATE_MS = 250;

/** Like `setTimeout`, but time for which this process was stopped or the machine slept hardly counts. */
export function awakeTimeout(ms: number, expire: () => void): () => void {
  let timer: NodeJS.Timeout;
  function wait(left: number): void {
    const began = steadyMs();
    const goOn = () => wait(left - Math.min(Math.max(STEP_MS, steadyMs() - began), STEP_MS + MOST_LATE_MS));
    timer = left > STEP_MS ? setTimeout(goOn, STEP_MS) : setTimeout(expire, Math.max(0, left));
  }
  wait(ms);
  return () => clearTimeout(timer);
}

/** The outcome of `work`, or a `timeout` error if that takes longer. It does not stop the work, or keep the process alive. */
export function within<T>(ms: number, work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new PosternError("timeout", `no answer in ${ms} ms`)), ms).unref();
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
