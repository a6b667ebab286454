import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["packages/*/test/**/*.test.js", "test/**/*.test.js"],
    exclude: ["test/agents/**", "test/clients/**", "test/compose/slow/**", "test/kubernetes/**", "test/vm/**"],
    globalSetup: "test/rig/global-setup.js",
    testTimeout: 90_000,
    hookTimeout: 180_000,
    expect: { poll: { timeout: 30_000, interval: 25 } },
    // One more than a small machine has cores, since many tests wait for a lease or a deadline.
    maxWorkers: 3,
  },
});
