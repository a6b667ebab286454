export const SIGNALS = [
  "SIGHUP",
  "SIGINT",
  "SIGQUIT",
  "SIGKILL",
  "SIGUSR1",
  "SIGUSR2",
  "SIGPIPE",
  "SIGALRM",
  "SIGTERM",
  "SIGCONT",
  "SIGSTOP",
  "SIGTSTP",
  "SIGWINCH",
] as const;

/** The signals that a launcher can send. */
export type Signal = (typeof SIGNALS)[number];

/** Finds Ctrl and a key in typed bytes, read as Latin-1: plain, as the kitty protocol sends it, or as xterm's does. */
export function controlKey(key: string): RegExp {
  const code = key.charCodeAt(0);
  const plain = (code & 0x1f).toString(16).padStart(2, "0");
  // 5 is Ctrl. The kitty protocol adds 64 for Caps Lock and 128 for Num Lock, and may mark a press with ":1".
  return new RegExp(`\\x${plain}|\\x1b\\[(?:${code}(?::\\d*)*;(?:5|69|133|197)(?::1)?u|27;5;${code}~)`);
}

/** Written to the terminal of a `jobControl` run once Ctrl-Z has stopped its command. Terminals ignore it. */
export const SUSPENDED_MARK = "\x1b]7770;suspended\x1b\\";
