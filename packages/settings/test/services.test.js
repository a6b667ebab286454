import { expect, test } from "vitest";
import { resolvePlan } from "../src/plan.ts";
import { resolveProfiles } from "../src/profiles.ts";

const env = { XDG_CONFIG_HOME: "/nonexistent" };
const profileFor = (service, runner = "docker") =>
  resolveProfiles(resolvePlan("run", { service, runner }, { env }), {}).get("");
const one = (given) => profileFor([`db=${typeof given === "string" ? given : JSON.stringify(given)}`]).services[0];

test.for([
  ["postgres:17", 5432, { POSTGRES_HOST_AUTH_METHOD: "trust" }],
  ["example.test:5000/pgvector/pgvector:pg17", 5432, { POSTGRES_HOST_AUTH_METHOD: "trust" }],
  [
    { image: "postgres", env: { POSTGRES_PASSWORD: "x", PGPORT: "5433" } },
    5433,
    { POSTGRES_PASSWORD: "x", PGPORT: "5433" },
  ],
  ["mariadb:11", 3306, { MYSQL_ALLOW_EMPTY_PASSWORD: "yes" }],
  [{ image: "redis", command: ["redis-server", "--port", "6380"] }, 6380, {}],
  [{ image: "redis", ready: { port: 0 } }, 0, {}],
  ["postgrest/postgrest", undefined, {}],
])("%j is waited for on port %s, with the variables that it needs", ([given, port, variables]) => {
  const { ready, env } = one(given);
  expect([ready.port, env]).toEqual([port, variables]);
});

test("an image that is built on Alpine's PostgreSQL has that one's user", () => {
  const images = ["postgres:17", "postgres:17-alpine", "timescale/timescaledb:latest-pg17", "redis:8-alpine"];
  expect(images.map((image) => one(image).usualUser)).toEqual([999, 70, 70, 999]);
});

test("a service's name means the sandbox, and PostgreSQL is asked over TCP", () => {
  const { hosts, services } = profileFor(["db=postgres:16", "db=postgres:17"]);
  expect([hosts, services[0].image]).toEqual([["db"], "postgres:17"]);
  expect(services[0].ready.command).toContain("--host=127.0.0.1");
});

test.for([
  [["postgres:17"], /is not NAME=IMAGE/],
  [["My DB=postgres"], /lower-case/],
  [["db=a b"], /must be an image's name/],
  [["db={image"], /not valid JSON/],
  [['db={"image":"redis","mounts":[]}'], /mounts/],
  [["one=postgres", "two=postgres"], /one and two .* both want port 5432/],
  [["db=redis"], /service db needs an engine, and the local runner has none/, "local"],
])("%j is refused", ([entries, message, runner]) => {
  expect(() => profileFor(entries, runner)).toThrow(message);
});
