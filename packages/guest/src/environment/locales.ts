import { closeSync, existsSync, openSync, readSync } from "node:fs";
import { join } from "node:path";
import { debugFailure, type Variables } from "@postern/protocol";

const LOCALES = "/usr/lib/locale";
const PLAIN_UTF8 = "C.UTF-8";
const MOST_NAME_BYTES = 1024 * 1024;

/** The GNU C library's archive can be hundreds of megabytes. Its header says where the names are. */
function archivedLocales(archive: string): string[] {
  const fd = openSync(archive, "r");
  const read = (position: number, length: number) => {
    const bytes = Buffer.alloc(Math.min(length, MOST_NAME_BYTES));
    readSync(fd, bytes, { position });
    return bytes;
  };
  try {
    const header = read(20, 8);
    return read(header.readUInt32LE(0), header.readUInt32LE(4)).toString().split("\0");
  } finally {
    closeSync(fd);
  }
}

function hasLocale(name: string, folder: string): boolean {
  if (name === "C" || name === "POSIX") return true;
  // `de_DE.UTF-8` is stored as `de_DE.utf8`.
  const stored = name.replace(/\.([^@]+)/, (_, codeset) => `.${codeset.toLowerCase().replace(/[^a-z\d]/g, "")}`);
  if ([name, stored].some((spelling) => existsSync(join(folder, spelling, "LC_CTYPE")))) return true;
  try {
    return archivedLocales(join(folder, "locale-archive")).includes(stored);
  } catch (error) {
    // An archive that this user cannot read gives its commands no locale either.
    return debugFailure("reading the image's locales")(error) ?? false;
  }
}

/** The user's locale, as far as the image has it, since a missing one makes programs warn and fall back to ASCII. */
export function fitLocale(wanted: Variables, image: Variables, folder = LOCALES): Variables {
  const categories = Object.entries(wanted).filter(([name]) => name === "LANG" || name.startsWith("LC_"));
  // musl and busybox have no such folder, and go by the name.
  const hasPlain = !existsSync(folder) || hasLocale(PLAIN_UTF8, folder);
  return {
    ...(!image.LANG && hasPlain && { LANG: PLAIN_UTF8 }),
    ...(wanted.LANGUAGE && { LANGUAGE: wanted.LANGUAGE }),
    ...Object.fromEntries(categories.filter(([, locale]) => hasLocale(locale, folder))),
  };
}
