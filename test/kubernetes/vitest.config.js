import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/contract/*.test.js", "test/kubernetes/*.test.js"],
    testTimeout: 180_000,
    hookTimeout: 240_000,
    expect: { poll: { timeout: 60_000, interval: 100 } },
    // A quota applies to the whole namespace.
    fileParallelism: false,
  },
});
