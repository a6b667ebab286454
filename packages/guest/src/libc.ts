// The addons' own interfaces are not their packages' public ones, so package.json pins both versions.

interface Koffi {
  load(library: null): { func(prototype: string): Call };
}

type Call = (...args: unknown[]) => number;

/** The parameters of each function that is used. All of them return an int. */
const PARAMETERS = {
  dup: "int",
  fcntl: "int, int, ...",
  getsockopt: "int, int, int, void *, void *",
  pipe: "int *",
  posix_spawn: "int *, const char *, void *, void *, const char **, const char **",
  posix_spawn_file_actions_adddup2: "void *, int, int",
  posix_spawn_file_actions_destroy: "void *",
  posix_spawn_file_actions_init: "void *",
  posix_spawnattr_init: "void *",
  posix_spawnattr_setflags: "void *, short",
  posix_spawnattr_setsigdefault: "void *, void *",
  posix_spawnattr_setsigmask: "void *, void *",
  prctl: "int, long",
  setrlimit: "int, void *",
  setsockopt: "int, int, int, void *, int",
  socket: "int, int, int",
  tcgetattr: "int, void *",
  waitpid: "int, int *, int",
};

type Name = keyof typeof PARAMETERS;

/** Loads an addon without its wrapper, which adds start-up time, and in node-pty's case variables, and drops output. */
export function loadAddon<T>(path: string): T {
  const addon = { exports: {} };
  process.dlopen(addon, path);
  return addon.exports as T;
}

/** The C library, through koffi's addon. A function is looked up at its first use, since some are only Linux's. */
export function loadLibc(koffi: string): Record<Name, Call> {
  const library = loadAddon<Koffi>(koffi).load(null);
  return new Proxy({} as Record<Name, Call>, {
    get: (known, name: Name) => (known[name] ??= library.func(`int ${name}(${PARAMETERS[name]})`)),
  });
}
