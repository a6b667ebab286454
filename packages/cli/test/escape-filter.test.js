import { isUtf8 } from "node:buffer";
import xterm from "@xterm/headless";
import fc from "fast-check";
import { expect, test } from "vitest";
import { cuts, holds, inChunks } from "../../protocol/test/seeded.js";
import { EscapeFilter } from "../src/terminal/escape-filter.ts";

const COPY = "\x1b]52;c;c2VjcmV0\x07";

const KEPT = {
  text: "plain é € 😀\t\b\r\n\x07\x0e\x0f",
  colours: "\x1b[1;38:2::1:2:3m\x1b[m\x1b]4;1;rgb:ff/00/00\x1b\\\x1b]11;?\x07\x1b]112\x07",
  cursor: "\x1b7\x1b[10;20H\x1b[2J\x1b[3A\x1b[2;9r\x1bM\x1b8\x1b[5 q\x1b(0q\x1b(B",
  modes: "\x1b[?1049h\x1b[?1002;1006h\x1b[?2004h\x1b[?2026h\x1b[4h\x1b=\x1b[!p\x1bc",
  keyboards: "\x1b[>1u\x1b[?u\x1b[<u\x1b[=1;1u\x1b[>4;2m",
  questions: "\x1b[6n\x1b[c\x1b[>c\x1b[>q\x1b[?2026$p\x1b[14t\x1b[18t\x1bP$qm\x1b\\\x1bP+q544e\x1b\\",
  titles: "\x1b[22;0;0t\x1b]0;✳ Claude Code\x07\x1b]2;\x1b\\\x1bkvim\x1b\\\x1b[23;0t",
  links: "\x1b]8;id=1;https://example.com/é\x1b\\text\x1b]8;;\x1b\\",
  progress: "\x1b]9;4;1;50\x07\x1b]133;D;0\x07",
  notifications:
    "\x1b]9;3 tests fail é\x07\x1b]9;\n\nClaude waits\x07\x1b]777;notify;a;b\x07\x1b]99;;hello\x1b\\\x1b]99;i=7:d=0:p=title;a\x1b\\\x1b]99;i=7:d=1:a=focus;\x1b\\",
  images: "\x1bP0;1q#0;2;0;0;0~~\n-~~\x1b\\\x1b_Gi=31,a=q,t=d,f=24;AAAA\x1b\\\x1b_Gm=0;AAAA\x1b\\",
};

const DROPPED = {
  "setting the clipboard": COPY,
  "setting it with ST": "\x1b]52;;c2VjcmV0\x1b\\",
  "setting it in lines": "\x1b]52;c;c2Vj\r\ncmV0\x07",
  "setting it with a leading zero": "\x1b]052;c;c2VjcmV0\x07",
  "setting it at length": `\x1b]52;c;${"AAAA".repeat(500)}\x1b\\`,
  "reading it": "\x1b]52;c;?\x07",
  "kitty's clipboard": "\x1b]5522;type=read;dGV4dA==\x1b\\\x1b[?5522h",
  "kitty's transfer": "\x1b]5113;ac=send;id=1\x1b\\",
  "kitty's remote control": '\x1bP@kitty-cmd{"cmd":"ls"}\x1b\\',
  "kitty's images from files": "\x1b_Ga=T,t=f;L2E=\x1b\\\x1b_Gt=d,t=t;L2E=\x1b\\\x1b_Gt=s;L2E=\x1b\\",
  "iTerm2's commands":
    "\x1b]1337;File=name=YQ==:YQ==\x07\x1b]1337;RequestUpload=format=tgz\x07\x1b]1337;StealFocus\x07",
  "ConEmu's commands": '\x1b]9;7;"calc"\x07',
  "ConEmu's commands in other spellings": '\x1b]9;07;"calc"\x07\x1b]9; 7;"calc"\x07\x1b]9;\n7;"calc"\x07\x1b]9;5\x07',
  "notifications that type a reply": "\x1b]99;i=1:a=report;a\x1b\\\x1b]99;c=1;a\x1b\\\x1b]99;p=?;\x1b\\",
  "notifications that are not plain text":
    "\x1b]99;e=1;Gw==\x1b\\\x1b]9;a\rb\x07\x1b]777;notify;a;\x9b2t\x07\x1b]777;perl;a\x07",
  "the working folder, the font, the log and X properties":
    "\x1b]7;file:///a\x07\x1b]50;?\x07\x1b]46;a\x07\x1b]3;a=b\x07",
  "window operations": "\x1b[2t\x1b[3;0;0t\x1b[8;1;1t\x1b[140t\x1b[?3h\x1b[?25;1043h",
  "typing the title or the answerback": "\x1b[21t\x1b[20t\x1b[021t\x05",
  printing: "\x1b[5i\x1b[i\x1b[?5i",
  "tmux's control mode": "\x1bP1000ptext\x1b\\",
  "programming keys": "\x1bP1;1|17/6c73\x1b\\",
  "leaving UTF-8 or ANSI": "\x1b%@\x1b G\x1b[?2l\x1b[?38h",
  "the Linux console's palette": "\x1b]P1ff0000\x1b]R",
  "other strings": "\x1b^a\x1b\\\x1bXa\x1b\\\x1b_a\x1b\\",
  "the CAN of ZMODEM": "\x18",
  "C1 controls": "\x9d\x9b\x90\x9c",
};

function filtered(output, at = [], options = {}) {
  const filter = new EscapeFilter(options);
  return Buffer.concat(inChunks(Buffer.from(output), at).map((chunk) => filter.push(chunk))).toString();
}

test.for(Object.entries(KEPT))("%s pass unchanged", ([, output]) => {
  expect(filtered(output)).toBe(output);
});

test.for(Object.entries(DROPPED))("%s: dropped, and the text around is kept", ([, output]) => {
  expect(filtered(`a${output}b`)).toBe("ab");
});

test("what tmux and screen would pass through is judged as if it were bare", () => {
  const wrapped = `\x1bPtmux;\x1b${COPY}\x1b\\\x1bP${COPY}\x1b\\`;
  expect(filtered(wrapped)).toBe("\x1b\\\x1b\\");
  expect(filtered(wrapped, [], { clipboard: true })).toBe(`${COPY}\x1b\\${COPY}\x1b\\`);
});

test("with the clipboard allowed it can be set, and nothing else changes", () => {
  expect(filtered(COPY, [], { clipboard: true })).toBe(COPY);
  const others = Object.entries(DROPPED).flatMap(([name, output]) => (name.startsWith("setting") ? [] : output));
  expect(filtered(others.join(""), [], { clipboard: true })).toBe("");
});

test("a string that never ends costs its line, or for the clipboard no memory", () => {
  expect(filtered("a\x1b]0;torn\nb")).toBe("a\nb");
  const filter = new EscapeFilter({ clipboard: true });
  const chunks = ["\x1b]52;c;", ...Array(3000).fill("A".repeat(4096)), "\x07after"];
  expect(chunks.map((chunk) => filter.push(Buffer.from(chunk))).join("")).toBe("after");
});

test("any mix of sequences gives exactly the allowed ones, wherever the chunks end", () => {
  const kept = Object.values(KEPT);
  const mixes = fc.array(fc.constantFrom(...kept, ...Object.values(DROPPED)));
  holds(
    fc.property(mixes, cuts, (parts, at) => {
      expect(filtered(parts.join(""), at)).toBe(parts.filter((part) => kept.includes(part)).join(""));
    }),
  );
});

const FRAGMENTS = [..."\x1b\x1b\x1b][P_\\;\x07\x18\x05\0\n\xc2\x9d\x9b\x9c\xe2ti5", "52;c;", "21", "0;", "QQ==", COPY];
const noise = fc
  .array(fc.constantFrom(...FRAGMENTS), { maxLength: 60, size: "max" })
  .map((parts) => Buffer.from(parts.join(""), "latin1"));

test("where the chunks end makes no difference to noise, and a second pass finds nothing", () => {
  holds(
    fc.property(noise, cuts, (bytes, at) => {
      const once = filtered(bytes);
      expect(filtered(bytes, at)).toBe(once);
      expect(filtered(once)).toBe(once);
    }),
    3000,
  );
});

test("two streams of noise on one terminal never reach its clipboard, its window or a printer", async () => {
  const terminal = new xterm.Terminal({
    allowProposedApi: true,
    logLevel: "off",
    windowOptions: { getWinTitle: true },
  });
  const acted = [];
  terminal.parser.registerOscHandler(52, (data) => acted.push(data) > 0);
  for (const final of "ti") terminal.parser.registerCsiHandler({ final }, (given) => acted.push([given, final]) > 0);
  holds(
    fc.property(noise, noise, cuts, (out, err, at) => {
      const streams = [out, err].map((bytes) => ({ filter: new EscapeFilter(), chunks: inChunks(bytes, at) }));
      for (let turn = 0; turn <= at.length; turn++) {
        for (const { filter, chunks } of streams) {
          const shown = filter.push(chunks[turn]);
          expect(isUtf8(shown)).toBe(true);
          if (shown.length > 0) terminal.write(shown);
        }
      }
    }),
    2000,
  );
  await new Promise((resolve) => terminal.write(`${COPY}\x1b[21t`, resolve));
  expect(acted).toEqual(["c;c2VjcmV0", [[21], "t"]]);
});
