import { describe, expect, test } from "vitest";
import { allows, formatRule, parseRule } from "../src/policy/rules.ts";
import { canonicalHost, parseAuthority } from "../src/policy/target.ts";
import { usableAddresses, verdictOn } from "../src/policy/verdict.ts";
import { chainFrom, parseUpstreamProxy, proxyFor } from "../src/settings/upstream-proxy.ts";

describe("rules", () => {
  test.each([
    ["example.com", "example.com:443", true],
    ["example.com", "EXAMPLE.com.:80", true],
    ["Example.COM.", "example.com:443", true],
    ["example.com", "example.com:8443", false],
    ["example.com", "www.example.com:443", false],
    ["example.com", "example.com.evil.test:443", false],
    ["example.com:8443", "example.com:8443", true],
    ["example.com:8443", "example.com:443", false],
    ["*.example.com", "a.b.example.com:443", true],
    ["*.example.com", "example.com:443", false],
    ["*.example.com", "badexample.com:443", false],
    ["bücher.example", "xn--bcher-kva.example:443", true],
    ["::1", "[0:0:0:0:0:0:0:1]:443", true],
    ["[::ffff:192.0.2.1]:81", "192.0.2.1:81", true],
    ["192.0.2.1", "[::ffff:c000:201]:80", true],
  ])("%s for %s gives %s", (rule, authority, verdict) => {
    expect(allows([parseRule(rule)], parseAuthority(authority))).toBe(verdict);
  });

  test.each([
    ["", "write example.com"],
    ["*", "wildcard"],
    ["a.*.com", "wildcard"],
    ["*.192.0.2.1", "wildcard"],
    ["https://example.com/x", "as in example.com"],
    ["192.0.2.0/24", "range"],
    ["example.com:0", "1 to 65535"],
    ["example.com:65536", "1 to 65535"],
    ["example.com:", "1 to 65535"],
    ["a.com,b.com", "one host"],
    ["a..com", "write example.com"],
    [".example.com", "write example.com"],
    ["1.2.3.256", "write example.com"],
  ])("%j is refused by name, with a way out", (rule, advice) => {
    expect(() => parseRule(rule)).toThrow(`the rule "${rule}" is not valid`);
    expect(() => parseRule(rule)).toThrow(advice);
  });

  test("a rule is written back in one spelling", () => {
    expect(["*.Example.com.:81", "::1"].map(parseRule).map(formatRule)).toEqual(["*.example.com:81", "[::1]"]);
  });
});

describe("addresses", () => {
  const target = { host: "site.test", port: 443 };
  const check = (addresses, rules = []) => {
    const [all, found] = [[`${target.host}:${target.port}`, ...rules].map(parseRule), addresses.map(canonicalHost)];
    const denial = verdictOn(all, { ...target, addresses: found });
    if (denial) throw denial;
    return usableAddresses(all, target, found);
  };

  test.each(["127.1", "2130706433", "0x7f.0.0.1", "0177.0.0.1", "127.0.0.1.", "::ffff:127.0.0.1", "[::FFFF:7f00:1]"])(
    "%s is 127.0.0.1",
    (spelling) => expect(canonicalHost(spelling)).toBe("127.0.0.1"),
  );

  test.each(["a b", "a@b", "a/b", "a%2eb", "a\0b", "a\\b", "fe80::1%eth0", "a..", `${"a".repeat(64)}.com`])(
    "%j is no host",
    (text) => expect(canonicalHost(text)).toBeUndefined(),
  );

  const ipv4 =
    "0.0.0.0 127.9.9.9 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 198.18.0.1 224.0.0.1 255.255.255.255";
  const ipv6 = ":: ::1 fe80::1 fd00::1 fec0::1 ff02::1 ::10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1:: 2001::1";
  const mapped = ipv4.split(" ").map((address) => `::ffff:${address}`);
  test.each([...ipv4.split(" "), ...mapped, ...ipv6.split(" ")])(
    "%s is refused unless it is itself allowed",
    (address) => {
      expect(() => check([address])).toThrow("site.test resolves to the");
      expect(check([address], [address])).toHaveLength(1);
    },
  );

  test.each(["93.184.215.14", "::ffff:93.184.215.14", "64:ff9b::93.184.215.14", "2606:2800::1"])(
    "%s is public",
    (address) => {
      expect(check([address])).toHaveLength(1);
    },
  );

  test("a private address among public ones is left out", () => {
    expect(check(["10.0.0.1", "93.184.215.14"])).toEqual(["93.184.215.14"]);
  });

  test("an address allowed on one port is not allowed on another", () => {
    expect(() => check(["10.0.0.1"], ["10.0.0.1:8080"])).toThrow("private address 10.0.0.1");
  });
});

describe("the choice of an upstream proxy", () => {
  const via = (env, host, secure = true) => proxyFor(chainFrom(env, undefined, []), { host, port: 443, secure })?.host;

  test("each scheme has its variable, in either case", () => {
    const env = { HTTPS_PROXY: "upper.test:1", https_proxy: "lower.test:1", HTTP_PROXY: "http://plain.test:1/" };
    expect([via(env, "a.test"), via(env, "a.test", false), via({}, "a.test")]).toEqual([
      "lower.test",
      "plain.test",
      undefined,
    ]);
  });

  test.each([
    ["*", "a.test", true],
    ["a.test", "x.a.test", true],
    [".a.test", "a.test", true],
    ["a.test", "ba.test", false],
    ["a.test:80", "a.test", false],
    ["x, 192.0.2.0/24", "192.0.2.9", true],
    ["192.0.2.0/24", "2001:db8::1", false],
    ["", "127.0.0.1", true],
  ])("NO_PROXY=%s for %s bypasses: %s", (list, host, bypassed) => {
    expect(via({ HTTPS_PROXY: "p.test:1", NO_PROXY: list }, host) === undefined).toBe(bypassed);
  });

  test("a bad URL is refused without its password", () => {
    expect(() => parseUpstreamProxy("socks5://me:secret@p.test:1", "HTTPS_PROXY")).toThrow(
      /^HTTPS_PROXY(?!.*secret).*SOCKS/,
    );
  });
});
