/** Rejects if `work` has not settled in time. The work itself is not stopped. */
export function within<T>(timeoutMs: number, work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error(`no answer in ${timeoutMs} ms`)), timeoutMs).unref();
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
