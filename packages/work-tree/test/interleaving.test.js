import { expect, test } from "vitest";
import { twoSides } from "./two-sides.js";

const SEEDS = (process.env.SEEDS ?? "1,2,3").split(",").map(Number);
const STEPS = 30;
const BRANCHES = ["main", "a", "b/c"];

function randomFrom(seed) {
  let state = seed * 7919;
  return (below) => {
    state = (state * 48271) % 2147483647;
    return state % below;
  };
}

const commit = (name) => `echo ${name} >${name}; git add ${name}; git commit -qm ${name}`;

/** What either side may do. None of it takes a commit off a branch. */
const ADDING = [
  commit,
  commit,
  commit,
  (name) => `echo ${name} >${name}; git add ${name}`,
  (name) => `git tag -am ${name} ${name}`,
  (_, branch) => `git checkout -q ${branch} || git checkout -qb ${branch}`,
  (name, branch) => `git merge -q --no-ff -m ${name} ${branch}`,
  () => "git pack-refs --all; git repack -qdl",
];
const REWRITING = [
  (name) => `git commit -q --amend --allow-empty -m ${name}`,
  (_, branch) => `git branch -qD ${branch}`,
  () => "git reset -q HEAD~",
  () => "git checkout -q --detach",
];

test.for(SEEDS)("no commit is lost when git runs on both sides in turn, seed %i", async (seed) => {
  const { user, sandbox, settle } = await twoSides();
  const random = randomFrom(seed);
  const tips = "git rev-parse HEAD --branches --tags";
  /** Every tip that the user has had, and every tip that the sandbox had when the two were made to agree. */
  const owed = new Set();
  const owe = (side) => {
    for (const id of side(tips).split("\n")) owed.add(id);
  };
  const story = [];
  for (let step = 0; step < STEPS; step++) {
    const inside = random(2) === 0;
    const actions = inside ? [...ADDING, ...REWRITING] : ADDING;
    const script = actions[random(actions.length)](`s${step}`, BRANCHES[random(BRANCHES.length)]);
    story.push(`${inside ? "sandbox" : "user"}: ${script}`);
    // The user's own git may lose a commit on a detached HEAD, so the user gives it a name first.
    if (!inside) user(`git symbolic-ref -q HEAD || git checkout -qb rescued-${step} || true`);
    (inside ? sandbox : user)(`(${script}) || true`);
    if (!inside) owe(user);
    if (random(3) > 0 && step < STEPS - 1) continue;
    owe(sandbox);
    story.push("settle");
    await settle();
    const state =
      "git for-each-ref refs/heads refs/tags; git rev-parse --symbolic-full-name HEAD; git ls-files --stage";
    expect(sandbox(state), story.join("\n")).toBe(user(state));
  }
  const lost = user(`git rev-list ${[...owed].join(" ")} --not --all`);
  expect(lost, story.join("\n")).toBe("");
  expect(user("git fsck --strict --no-dangling 2>&1")).toBe("");
});
