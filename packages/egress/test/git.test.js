import { writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { execa } from "execa";
import { expect, onTestFinished, test } from "vitest";
import { serveHere } from "../../../test/run/servers.js";
import { pktLine } from "../src/git/push.ts";
import { folder, proxy, site, tcpServer } from "./rig.js";

const SERVER = join(import.meta.dirname, "../../../test/run/git-server.js");
const CREDENTIAL = "me:dummy-password-0123456789";

/** A clone, through the proxy, of a repository with two commits on a real `git http-backend`. */
async function cloned({ force = false, branches = ["main"], name = "repo", sent = CREDENTIAL, format = "sha1" } = {}) {
  const [served, work] = [folder(), folder()];
  writeFileSync(join(served, "credential"), CREDENTIAL);
  const server = await serveHere({ add: (undo) => onTestFinished(undo) }, SERVER, served, "127.0.0.1");
  const egress = await proxy({
    more: { git: { force, branches, remotes: [{ url: `${server.url}/${name}`, key: btoa(sent) }] } },
  });
  const relay = await tcpServer((socket) => socket.pipe(connect(egress.socketPath).on("error", () => {})).pipe(socket));
  const base = `http://${relay.at}/.postern/git/${server.at}`;
  const env = { PATH: process.env.PATH, HOME: served, SERVED: served, BASE: base, GIT_TERMINAL_PROMPT: "0" };
  const tools = 'commit() { git commit -q --allow-empty -m "$@"; }; tip() { git -C "$SERVED/repo" rev-parse "$1"; }';
  const sh = (script) =>
    execa("sh", ["-ec", `${tools}\n${script}`], { cwd: work, env, extendEnv: false, reject: false, all: true });
  writeFileSync(join(served, ".gitconfig"), "[user]\nname = t\nemail = t@example.test\n[init]\ndefaultBranch = main\n");
  const made = await sh(`git init -q --object-format=${format}; commit one; commit two; git tag v1; git branch side
    for name in repo repo-two other; do git clone -q --bare . "$SERVED/$name"; done
    git remote add origin "$BASE/${name}"`);
  expect(made.exitCode, made.all).toBe(0);
  const pushes = async (script) => {
    const ran = await sh(`${script}\ntest "$(tip main)" = "$(git rev-parse HEAD)"`);
    expect(ran.exitCode, ran.all).toBe(0);
  };
  return { server, egress, sh, pushes };
}

test.for(["sha1", "sha256"])("fetches and pushes that lose nothing go through, with %s", async (format) => {
  const { pushes } = await cloned({ format });
  await pushes("git fetch; commit three; git tag -am v2 v2; git push origin main v2");
  // The commits are on the server already, so the pack shows nothing.
  await pushes("commit four; commit five; git push origin main:ahead; git push origin main");
  await pushes("commit six; git push origin main:ahead; commit seven; git push origin main");
  await pushes("git checkout -q side; commit aside; git merge -q --no-edit main; git push origin HEAD:main");
});

test("so do commits that are deltas, push options, and more than the proxy reads ahead", async () => {
  const { pushes, server } = await cloned();
  await pushes(`git -C "$SERVED/repo" config receive.advertisePushOptions true
    for n in 1 2 3 4 5 6; do commit "$(seq 500) $n"; done; git push -o skip origin main`);
  await pushes(
    "head -c 17000000 /dev/urandom >big; git add big; commit big; git -c core.compression=0 push origin main",
  );
  expect(server.requests.filter(({ url }) => url.endsWith("/git-upload-pack"))).toEqual([]);
});

test("so do pushes after git gc has written bitmaps, which change the order of a pack and its deltas", async () => {
  const { pushes } = await cloned();
  const work = 'for n in 1 2 3 4; do (seq 2000; git rev-parse HEAD) >file; git add file; commit "$(seq 500) $n"; done';
  const push = `${work}; git -c repack.writeBitmaps=true gc -q --aggressive; ls .git/objects/pack/*.bitmap`;
  await pushes(`${push}; git push origin main`);
  await pushes(`${push}; commit loose; git push origin main`);
});

test.for([false, true])(
  "only the run's own branch, named ones and new ones are pushed, with force %s",
  async (force) => {
    const { sh, pushes, egress, server } = await cloned({ force, branches: ["main", "release/*", "refs/replace/*"] });
    await pushes(`git -C "$SERVED/repo" branch release/1.0 main; commit three
    git push origin main main:release/1.0 main:new; commit four; git push origin main main:new`);
    const refs = async () => (await sh('git -C "$SERVED/repo" for-each-ref')).stdout;
    const before = await refs();
    const needs = (name) => `neither the run's own branch nor a new one, so it needs --git-push ${name})`;
    expect((await sh("git push origin :side")).stderr).toContain(needs("side"));
    expect((await sh("git push origin main:refs/notes/a")).stderr).toContain(needs("refs/notes/a"));
    expect((await sh("git push origin main:refs/replace/$(git rev-parse main~)")).stderr).toContain("is never pushed");
    const asNew = `${pktLine(`${"0".repeat(40)} ${(await sh("tip side")).stdout} refs/heads/side\0report-status`)}0000`;
    const claimed = await egress.fetch(`/.postern/git/${server.at}/repo/git-receive-pack`, {
      method: "POST",
      body: asNew,
    });
    expect(claimed.body).toContain("ng refs/heads/side");
    expect((await sh("git push origin main:side")).stderr).toContain(needs("side"));
    expect(await refs()).toBe(before);
  },
);

test("a server that redirects to the .git form is followed there", async () => {
  const { sh, server } = await cloned({ name: "group" });
  const ran = await sh(`git clone -q --bare . "$SERVED/group.git"; commit three; git push origin main; git fetch
    git -C "$SERVED/group.git" log -1 --format=%s main`);
  expect(ran.stdout, ran.all).toBe("three");
  expect(server.requests.filter(({ url }) => !url.startsWith("/group.git/"))).toHaveLength(1);
});

const LOSSES = [
  ["git reset -q --hard HEAD~; git push -f origin main", "a forced push"],
  ["commit other --amend; git push --force-with-lease=main:$(tip main) origin main", "a forced push"],
  ["git push origin HEAD:refs/heads/new :side", "a deletion"],
  ["git tag -f v1 HEAD; git push -f origin v1", "moving a tag"],
];

test("forced pushes and deletions are rejected in git's own words, and change nothing", async () => {
  const { sh, egress } = await cloned({ branches: ["main", "side", "refs/tags/*"] });
  const refs = async () => (await sh('git -C "$SERVED/repo" for-each-ref')).stdout;
  const before = await refs();
  for (const [script, kind] of LOSSES) {
    const { stderr } = await sh(script);
    expect(stderr).toMatch(new RegExp(`\\[remote rejected\\].*\\(postern: ${kind} needs --git-force\\)`));
  }
  expect(await refs()).toBe(before);
  expect(egress.decisions.filter(({ reason }) => reason === "git_refused")).toHaveLength(LOSSES.length);
});

test("they go through when the user has asked for that", async () => {
  const { sh } = await cloned({ force: true, branches: ["main", "side", "refs/tags/*"] });
  for (const [script] of LOSSES) expect(await sh(script)).toMatchObject({ exitCode: 0 });
});

test("no other repository, path or form of push gets the credential", async () => {
  const { sh, egress, server } = await cloned();
  const base = `/.postern/git/${server.at}`;
  expect((await sh('git ls-remote "$BASE/other"')).stderr).toContain("and no other repository");
  const query = "info/refs?service=git-upload-pack";
  expect((await egress.fetch(`${base}/repo-two/${query}`)).headers.location).toBe(`${server.url}/repo-two/${query}`);
  for (const path of [`repo/../other/${query}`, "repo/HEAD", "repo/settings", `repo/${query}&a=b`]) {
    expect([307, 403], path).toContain((await egress.fetch(`${base}/${path}`)).status);
  }
  const push = (body, headers) => egress.fetch(`${base}/repo/git-receive-pack`, { method: "POST", body, headers });
  const replies = [push(`${pktLine("push-cert\0\n")}0000`), push("00zz"), push("0000", { "content-encoding": "gzip" })];
  expect((await Promise.all(replies)).map(({ status }) => status)).toEqual([400, 400, 400]);
  expect(server.requests).toEqual([]);
});

test("a credential that the server refuses is named, and git asks for no password", async () => {
  const { sh, egress } = await cloned({ sent: "me:an-expired-password" });
  expect((await sh("git fetch")).stderr).toMatch(/remote: postern: .* does not accept the user's credential/);
  expect(JSON.stringify(egress.decisions)).not.toContain(btoa("me:an-expired-password"));
});

test("a branch's name may be in any language", async () => {
  const { sh, egress } = await cloned();
  expect(await sh("git push origin main:voilà")).toMatchObject({ exitCode: 0 });
  expect((await sh("git push -f origin main~:voilà")).stderr).toContain("voilà (postern: a forced push needs");
  expect(egress.decisions.at(-1).message).toBe("refs/heads/voilà: a forced push needs --git-force");
});

/** What a sandbox and the proxy's log are told, when the forge gives a fetch this answer. */
async function fetchedWith(login, answer) {
  const forge = await site((_, reply) => answer(reply));
  const remotes = [{ url: `${forge.url}/repo`, key: Buffer.from(login).toString("base64") }];
  const egress = await proxy({ more: { git: { force: false, remotes } } });
  const reply = await egress.fetch(`/.postern/git/${forge.at}/repo/info/refs?service=git-upload-pack`);
  return { ...reply, forge, told: JSON.stringify([reply.body, reply.headers, egress.decisions]) };
}

test.for([
  ["me:hunter2", "/moved.git/info/refs?service=git-upload-pack"],
  ["me:hunter2", "/moved/hunter2"],
  ["me:Hunter2", "https://Hunter2.moved.example.test/repo"],
  ["me:hunter2ä!/", "/moved/hunter2%C3%A4%21%2f"],
  ["hunter2:unused", "/moved/hunter2"],
  ["me:hunter2", "http://[moved/hunter2"],
])("with the login %s, a redirect to %s is neither followed nor shown", async ([login, Location]) => {
  const { status, body, told, forge } = await fetchedWith(login, (reply) => reply.writeHead(302, { Location }).end());
  expect([status, forge.requests.length]).toEqual([403, 1]);
  expect(body).toContain(`${forge.url}/repo redirects elsewhere: see where with git ls-remote`);
  expect(told).not.toMatch(/moved|hunter2/i);
});

test.for([
  ["me:dummy-password-0123456789", "me:[redacted]"],
  ["me:dümmy-password-0123456789", "me:[redacted]"],
  ["me:секретныйпароль", "me:[redacted]"],
  ["dummy-token-0123456789:x", "[redacted]:x"],
  ["dummy-token-0123456789:x-oauth-token", "[redacted]:x-oauth-token"],
  ["ghp_dummydummydummydummy:unused", "[redacted]:unused"],
  ["d0u1m2m3y4d5u6m7m8y9d0:unused", "[redacted]:unused"],
  ["someone-with-a-long-name:dummy-password-0123456789", "someone-with-a-long-name:[redacted]"],
])("the login %s, which a server echoes in a page, arrives as %s", async ([login, shown]) => {
  expect((await fetchedWith(login, (reply) => reply.writeHead(404).end(login))).body).toBe(shown);
});

test("a password beyond ASCII is redacted in a header and in a URL too", async () => {
  const password = "dümmy-password-0123456789";
  const headers = { "Content-Type": `text/plain; echo=${Buffer.from(password).toString("latin1")}` };
  const echo = (reply) => reply.writeHead(404, headers).end(encodeURIComponent(password));
  const { body, told } = await fetchedWith(`me:${password}`, echo);
  expect(body).toBe("[redacted]");
  expect(told).toContain("echo=[redacted]");
});
