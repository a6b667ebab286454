import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { PosternError } from "@postern/protocol";
import { expect, onTestFinished, test } from "vitest";
import { ask, leave } from "../src/control/ask.ts";
import { ControlServer } from "../src/control/control-server.ts";

function newFolder() {
  const folder = mkdtempSync(join(tmpdir(), "postern-control-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

function serve(handlers) {
  const path = join(newFolder(), "control.sock");
  const control = new ControlServer().listenAt(path);
  onTestFinished(() => control.close());
  for (const [op, handler] of Object.entries(handlers)) control.handle(op, handler);
  return { control, path };
}

test("a caller gets the events in order, and then the answer", async () => {
  const { path } = serve({
    count({ to }, caller) {
      for (let n = 1; n <= to; n++) caller.send(n);
      return "done";
    },
  });
  const events = [];
  expect(await ask(path, { op: "count", to: 3 }, { onEvent: (n) => events.push(n) })).toBe("done");
  expect(events).toEqual([1, 2, 3]);
});

test("a handler's error keeps its code, and an unknown request is refused by name", async () => {
  const { path } = serve({ fail: () => Promise.reject(new PosternError("denied", "not now")) });
  await expect(ask(path, { op: "fail" })).rejects.toMatchObject({ code: "denied", message: "not now" });
  await expect(ask(path, { op: "dance" })).rejects.toMatchObject({ code: "unsupported", message: /"dance"/ });
});

test("each side learns that the other has left", async () => {
  const callers = [];
  const { control, path } = serve({
    hold(_, caller) {
      callers.push(caller);
      caller.send("held");
      return new Promise(() => {});
    },
  });
  const leaving = new AbortController();
  const left = ask(path, { op: "hold" }, { signal: leaving.signal, onEvent: () => leaving.abort() });
  await expect(left).rejects.toMatchObject({ code: "interrupted" });
  await expect.poll(() => callers[0].gone.aborted).toBe(true);

  const dropped = ask(path, { op: "hold" }, { onEvent: () => control.close() });
  await expect(dropped).rejects.toMatchObject({ code: "interrupted" });
  await expect(ask(path, { op: "hold" })).rejects.toMatchObject({ code: "not_found" });
});

test("a request that was left is carried out with nobody there", async () => {
  const notes = [];
  const { path } = serve({ note: ({ text }) => notes.push(text) });
  await leave(path, { op: "note", text: "later" });
  await expect.poll(() => notes).toEqual(["later"]);
});

test("another program's socket is named as such", async () => {
  const path = join(newFolder(), "other.sock");
  const other = createServer((socket) => socket.resume().end("hello\n")).listen(path);
  onTestFinished(() => other.close());
  await once(other, "listening");
  await expect(ask(path, { op: "net" })).rejects.toThrow("is not a control socket");
});
