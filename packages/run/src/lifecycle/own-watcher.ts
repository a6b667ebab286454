import { Launcher } from "@postern/client";
import { type Host, type ServeOptions, serveMailbox } from "@postern/host";

/** Serves the host's mailbox in this process, for as long as `use` needs a launcher on it. The host closes after. */
export async function withOwnWatcher<T>(
  host: Host,
  options: ServeOptions,
  use: (launcher: Launcher) => Promise<T>,
): Promise<T> {
  const watcher = await serveMailbox(host, { ...options, isBrief: true });
  let launcher: Launcher | undefined;
  // No answer can come once the mailbox is lost. The reason is thrown below, in place of the launcher's.
  watcher.finished.catch(() => launcher?.close());
  try {
    launcher = await Launcher.open(host.places.mailbox);
    return await use(launcher);
  } finally {
    launcher?.close();
    watcher.stop();
    await watcher.finished;
  }
}
