import { DONE_FILE, decodeText, EXIT_POSTERN, parseExitCode } from "@postern/protocol";
import type { Folder } from "@postern/system";

const PATIENCE_MS = 5000;

function readCode(folder: Folder): number | undefined {
  try {
    folder.refresh(DONE_FILE);
    const found = folder.read(DONE_FILE, 256);
    return found && found.size <= 256 ? parseExitCode(decodeText(found.bytes)) : undefined;
  } catch {
    return undefined;
  }
}

/** The code in `done`. The file may be written in place, so one that holds none is reread for a while. */
export async function sessionCode(folder: Folder, notice: (message: string) => void): Promise<number> {
  const giveUpAt = performance.now() + PATIENCE_MS;
  do {
    const code = readCode(folder);
    if (code !== undefined) return code;
    await new Promise((resolve) => setTimeout(resolve, 25));
  } while (performance.now() < giveUpAt);
  notice(
    `${DONE_FILE} holds no exit code, which counts as ${EXIT_POSTERN}: write a number from 0 to 255 to a plain file`,
  );
  return EXIT_POSTERN;
}
