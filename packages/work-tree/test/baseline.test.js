import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { STEP_MS } from "../src/git/trusted-files.ts";
import { twoSides } from "./two-sides.js";

/** Two sides that have been quiet for long enough that their files' times are believed. */
async function calm() {
  const sides = await twoSides({
    setUp: "git branch topic/one; git branch old; git commit -q --allow-empty -m second",
  });
  sides.sandbox("mkdir -p $GIT_DIR/refs/tags/empty");
  for (let rounds = 0; rounds < 3; rounds++) await sleep(2 * STEP_MS).then(() => sides.settle());
  return sides;
}

test("a lock that was once reported is waited for again", async () => {
  const { user, sandbox, settle, notices } = await calm();
  const commitUnderLock = (name) => {
    user("touch .git/index.lock");
    sandbox(`echo new >${name}; git add ${name}; git commit -qm ${name}`);
    return settle("inside");
  };
  await commitUnderLock("one");
  expect(notices).toHaveLength(1);
  user("rm .git/index.lock");
  await expect.poll(() => user("test -e .git/index.lock || git log -1 --format=%s")).toBe("one");
  const settling = commitUnderLock("two");
  await sleep(100);
  user("rm .git/index.lock");
  await settling;
  expect(user("git log -1 --format=%s")).toBe("two");
});

const SUBJECT = (ref) => `git log -1 --format=%s ${ref}`;

test.for([
  ["git branch topic/two", SUBJECT("topic/two"), "second"],
  ["git config user.name Other", "git config user.name", "Other"],
  ["echo true >.git/hooks/pre-commit", "cat $GIT_DIR/hooks/pre-commit", "true"],
  ["echo secret >>.git/info/exclude", "git check-ignore secret", "secret"],
  ["echo new >new; git add new", "git ls-files new", "new"],
])("after a quiet spell, the user's `%s` is there for the next command", async ([change, question, answer]) => {
  const { user, sandbox, settle } = await calm();
  user(change);
  await settle("host");
  expect(sandbox(question)).toBe(answer);
});

test.for([
  ["git commit -q --allow-empty -m third", SUBJECT("main"), "third"],
  ["git branch topic/two", SUBJECT("topic/two"), "second"],
  ["git tag empty/v1", SUBJECT("empty/v1"), "second"],
  ["git rev-parse main >$GIT_DIR/refs/heads/old", SUBJECT("old"), "second"],
  ["echo new >new; git add new", "git ls-files new", "new"],
])("after a quiet spell, a sandbox's `%s` is home before its answer", async ([change, question, answer]) => {
  const { user, sandbox, settle } = await calm();
  sandbox(change);
  await settle("inside");
  expect(user(question)).toBe(answer);
});
