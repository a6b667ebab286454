/** Steady milliseconds. The `performance` global loads a dozen modules, which a short-lived process would notice. */
export const steadyMs = (): number => process.uptime() * 1000;
