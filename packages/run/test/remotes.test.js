import { expect, test } from "vitest";
import { addressOf, githubToken, helperVariables } from "../src/git-auth/remotes.ts";

test.for([
  ["https://forge.test/org/repo.git/", { url: "https://forge.test/org/repo.git" }],
  [
    "https://me:p%40ss+word@forge.test:8443/r",
    { url: "https://forge.test:8443/r", username: "me", password: "p@ss+word" },
  ],
  ["git@forge.test:org/repo.git", { url: "https://forge.test/org/repo.git" }],
  ["ssh://git@forge.test:2222/org/repo", { url: "https://forge.test/org/repo" }],
])("the remote %s is reached over HTTP", ([remote, address]) => {
  expect(addressOf(remote)).toEqual(address);
});

test.for([
  "../repo",
  "/srv/repo",
  "file:///srv/repo",
  "git://forge.test/r",
  "ext::sh -c x",
  "https://a.test/r\nhost=b",
])("the remote %j is left alone", (remote) => expect(addressOf(remote)).toBeUndefined());

test("GH_TOKEN goes to GitHub's own hosts over TLS, and to nobody else", () => {
  const tokenFor = (url, GH_HOST) => githubToken(`${url}/r`, { GH_TOKEN: "token\n", GH_HOST });
  expect(tokenFor("https://github.com", "git.corp.test")).toBe("token");
  expect(tokenFor("https://corp.ghe.com", "Corp.ghe.com")).toBe("token");
  for (const [url, named] of [
    ["https://git.corp.test", "git.corp.test"],
    ["https://other.ghe.com", "corp.ghe.com"],
    ["https://notghe.com", "notghe.com"],
    ["http://github.com"],
    ["https://github.com.evil.test"],
  ]) {
    expect(tokenFor(url, named), url).toBeUndefined();
  }
});

test("a credential helper gets the variables that it names or is known to read, and no other secret", () => {
  const names = ["CI_TOKEN", "CI_TOKEN_2", "GH_TOKEN", "GITLAB_TOKEN", "AWS_PROFILE", "OPENAI_API_KEY"];
  const given = (host, helper) =>
    names.filter((name) => helperVariables(`https://${host}/r`, helper).some((pattern) => pattern.test(name)));
  expect(given("forge.test", "store")).toEqual([]);
  expect(given("forge.test", "!f() { echo password=$CI_TOKEN; }; f")).toEqual(["CI_TOKEN"]);
  expect(given("forge.test", "!aws codecommit credential-helper $@")).toEqual(["AWS_PROFILE"]);
  expect(given("gitlab.com", "!glab auth git-credential")).toEqual(["GITLAB_TOKEN"]);
  expect(given("git.corp.test", "!gh auth git-credential")).toEqual([]);
  expect(given("github.com", "!gh auth git-credential")).toEqual(["GH_TOKEN"]);
});

test("a company's server gets its own token when there is one, and github.com never does", () => {
  const env = { GH_TOKEN: "public", GH_ENTERPRISE_TOKEN: "company", GH_HOST: "git.corp.test" };
  const hosts = ["github.com", "git.corp.test", "forge.test"];
  expect(hosts.map((host) => githubToken(`https://${host}/r`, env))).toEqual(["public", "company", undefined]);
});

test.for([
  ["git@ssh.dev.azure.com:v3/org/My%20Project/repo", "https://dev.azure.com/org/My%20Project/_git/repo"],
  ["ssh://git@ssh.dev.azure.com:22/v3/org/project/repo", "https://dev.azure.com/org/project/_git/repo"],
  ["org@vs-ssh.visualstudio.com:v3/org/project/repo", "https://org.visualstudio.com/project/_git/repo"],
  ["git@forge.test:v3/org/project/repo", "https://forge.test/v3/org/project/repo"],
])("%s is at %s", ([remote, url]) => expect(addressOf(remote).url).toBe(url));
