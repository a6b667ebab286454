import { describe, expect, test } from "vitest";
import { resolvePlan } from "../../settings/src/plan.ts";
import { callOf } from "../src/policy/calls.ts";
import { formatRule, parseRule } from "../src/policy/rules.ts";
import { verdictOn } from "../src/policy/verdict.ts";

function verdict(rule, line, rawHeaders = []) {
  const [method, target] = line.split(" ");
  return verdictOn([parseRule(rule)], { host: "a.test", port: 443, call: callOf({ method, rawHeaders }, target) });
}

describe("a rule with a method and a path", () => {
  const rule = "GET a.test/v1/orders/*";

  test.each([
    "GET /v1/orders/1",
    "HEAD /v1/orders/1",
    "GET /v1/orders/1/items?next=/../../x",
    "GET //v1//orders/./1",
    "GET /v1/x/../orders/1",
    "GET /v1/%6Frders/1",
    "GET /v1/orders/@scope%2fname",
  ])("allows %s", (line) => expect(verdict(rule, line)).toBeUndefined());

  test.each([
    "POST /v1/orders/1",
    "GET /v1/orders",
    "GET /v1/orders-of-all/1",
    "GET /V1/orders/1",
    "GET /v1/orders/../keys",
    "GET /v1/orders/%2e%2E/keys",
    "GET /v1/orders/..%2fkeys",
    "GET /v1/orders/%252e%252e/keys",
    "GET /v1/orders/..;/keys",
    "GET /v1/orders/..\\keys",
    "GET /v1%2Forders/1",
    "GET /keys?/v1/orders/1",
    "GET /v1/orders/1?_method=delete",
    "GET /v1/orders/1?a=1&%5Fmethod=DELETE",
  ])("refuses %s", (line) => expect(verdict(rule, line)?.code).toBe("not_allowed"));

  test.each(["X-HTTP-Method-Override", "X-HTTP-Method", "x_method_override"])("judges %s too", (name) => {
    expect(verdict(rule, "GET /v1/orders/1", [name, "DELETE"]).message).toContain("GET as DELETE a.test/v1/orders/1");
    expect(verdict("POST,PATCH a.test", "POST /x", [name, "patch"])).toBeUndefined();
  });

  test("has a * that stays in its segment, unless it is last or doubled", () => {
    const allowed = (path, target) => !verdict(`a.test${path}`, `PUT ${target}`);
    expect(
      ["/r/a/issues", "/r/a/b/issues", "/r/a%2Fb/issues", "/r/a%3F/issues"].map((to) => allowed("/r/*/issues", to)),
    ).toEqual([true, false, false, false]);
    expect(allowed("/r/**/issues", "/r/a/b/issues")).toBe(true);
    expect(allowed("/r/a%2Fb/*", "/r/a%2fb/x")).toBe(true);
    expect(allowed("/m/*:run", "/m/x%3Arun")).toBe(true);
  });

  test("allows no tunnel whose calls are unseen", () => {
    expect(verdictOn([parseRule(rule)], { host: "a.test", port: 443, call: "unseen" }).code).toBe("not_allowed");
  });

  test("is advised for just the refused call, whatever wildcards that holds", () => {
    const { allow } = verdict(rule, "DELETE /v1/./*?key=1");
    expect(allow).toBe("DELETE a.test/v1/%2A");
    expect(verdict(allow, "DELETE /v1/*")).toBeUndefined();
    expect(verdict(allow, "DELETE /v1/keys")).toBeDefined();
  });
});

test("a rule is written back in one spelling", () => {
  const rules = ["GET,POST  *.A.test.:81//v1/./%61/*", "a.test/x", "PUT [::1]"];
  expect(rules.map(parseRule).map(formatRule)).toEqual(["GET,POST *.a.test:81/v1/a/*", "a.test/x", "PUT [::1]"]);
});

test.each([
  ["get a.test/x", "capitals"],
  ["FETCH a.test", "capitals"],
  ["GET https://a.test/x", "as in a.test/x"],
  ["GET a.test/x?y=1", "no query"],
  ["GET a.test/x/../y", '".."'],
  ["GET /x", "write example.com"],
])("%j is refused, with a way out", (rule, advice) => expect(() => parseRule(rule)).toThrow(advice));

test("a variable keeps methods with their host, and hosts with their secret", () => {
  const env = {
    POSTERN_ALLOW: " a.test, GET, PUT b.test\nGET,POST c.test/* d.test,",
    POSTERN_SECRET: "A@a.test,b.test B@c.test,C@d.test",
  };
  expect(resolvePlan("egress", {}, { env })).toMatchObject({
    allow: ["a.test", "GET, PUT b.test", "GET,POST c.test/*", "d.test"],
    secret: ["A@a.test,b.test", "B@c.test", "C@d.test"],
  });
});
