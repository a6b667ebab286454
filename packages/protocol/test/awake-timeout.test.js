import { expect, onTestFinished, test, vi } from "vitest";
import { awakeTimeout } from "../src/timers.ts";

test("a timeout counts the time awake, and hardly any of an hour's sleep", () => {
  let sleptSeconds = 0;
  vi.useFakeTimers({ now: 0 });
  const uptime = vi.spyOn(process, "uptime").mockImplementation(() => Date.now() / 1000 + sleptSeconds);
  onTestFinished(() => vi.useRealTimers() && uptime.mockRestore());
  const expire = vi.fn();
  awakeTimeout(10_000, expire);
  vi.advanceTimersByTime(4500);
  sleptSeconds = 3600;
  vi.advanceTimersByTime(5000);
  expect(expire).not.toHaveBeenCalled();
  vi.advanceTimersByTime(500);
  expect(expire).toHaveBeenCalledOnce();
});
