export const PROTOCOL = 1;
export const HOST_FILE = "host.json";
export const DONE_FILE = "done";
/** `req-N.progress` is replaced each time this much more of `.in` has been taken. */
export const PROGRESS_STEP_BYTES = 4 * 1024 * 1024;
export const MAX_NUMBER = 999_999_999_999_999;

export const DEFAULT_MAILBOX = "/run/memory";
export const WORK_DIR = "/work";
export const HOME_DIR = "/home/user";
/** Where a sandbox has the guest's runtime. */
export const RUNTIME_DIR = "/.postern";
/** Where a sandbox finds what it borrows from the user's repository. */
export const BORROWED_DIR = "/.postern-git";
/** The top of the repository, in a sandbox whose work tree is only a folder of it. */
export const REPOSITORY_DIR = "/postern-repo";
export const HOME_PREFIX = "state/sandbox/";
/** Starts the name of a file that an upload has not finished. */
export const DRAFT_PREFIX = ".postern-draft-";
export const DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/** Where a sandbox finds the folder that holds the proxy's socket, and the port that the guest relays to it. */
export const EGRESS_DIR = "/run/memory";
export const EGRESS_SOCKET = "egress.sock";
/** Beside the socket: the authorities and variables that the proxy has for its sandboxes. Nothing in it is secret. */
export const EGRESS_OFFER = "egress.offer";
/** A CONNECT to this is the watcher's word on whose connection follows. It gets no reply. */
export const PASS_TARGET = "postern:0";
export const PROXY_PORT = 4100;
/** The proxy among the services on a guest's stream. */
export const PROXY_SERVICE = "proxy";
/** Opened only to say that a program dialled an address outside the sandbox. */
export const NO_ROUTE_SERVICE = "no-route";
/** Where the guest serves DNS. */
export const NAME_SERVER = "127.0.0.1";
/** Where a sandbox has what the host lends it: certificates, known hosts and the SSH agent's socket. */
export const LENT_DIR = "/tmp/.postern";
/** Where Debian and Alpine, Fedora, SUSE and macOS keep the authorities that the system trusts. */
export const SYSTEM_CA_FILES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/ssl/cert.pem",
];

export type RequestPart = "json" | "in" | "ctl" | "out" | "err" | "progress" | "result" | "exit" | "summary";

/** The files of a request that may be deleted once its result has been read. */
export const DISPOSABLE_PARTS: readonly RequestPart[] = ["in", "ctl", "out", "err", "progress", "result"];

export const requestFile = (n: number, part: RequestPart): string => `req-${n}.${part}`;

const REQUEST_FILE = /^req-(0|[1-9][0-9]{0,14})\.(json|in|ctl|out|err|progress|result|exit|summary)$/;

export function parseRequestFile(name: string): { n: number; part: RequestPart } | undefined {
  const match = REQUEST_FILE.exec(name);
  return match ? { n: Number(match[1]), part: match[2] as RequestPart } : undefined;
}

/** A bare home name as the `home` field spells it. Anything with a slash is left for the watcher to judge. */
export const homePath = (name: string): string => (name.includes("/") ? name : HOME_PREFIX + name);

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
