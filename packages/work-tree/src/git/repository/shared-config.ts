import type { Setting } from "./config-file.ts";

/** What a sandbox is told. Anything else may hold a credential, or name a program that only the host has. */
const SHARED = [
  /^(user|author|committer)\.(name|email)$/,
  /^core\.(autocrlf|eol|safecrlf|filemode|ignorecase|precomposeunicode|symlinks|trustctime|checkstat)$/,
  /^core\.(whitespace|quotepath|abbrev|commentchar|sparsecheckout)$/,
  /^extensions\.(objectformat|partialclone)$/,
  /^remote\.(pushdefault|.+\.(url|pushurl|fetch|push|tagopt|prune|promisor|partialclonefilter))$/,
  /^branch\.(autosetupmerge|autosetuprebase|sort|.+\.(remote|pushremote|merge|rebase))$/,
  /^submodule\.(active|.+\.(url|active|branch|ignore))$/,
  /^url\.[^@?]*(git@[^@?]*)?\.(push)?insteadof$/,
  /^filter\..+\.(clean|smudge|process|required)$/,
  /^(pull|rebase|rerere|status|color)\./,
  /^(push\.(default|autosetupremote|followtags)|fetch\.prune|merge\.(ff|conflictstyle)|diff\.(algorithm|renames))$/,
  /^(init\.defaultbranch|lfs\.url|i18n\.commitencoding)$/,
];

/** Who commits where the user has named nobody. */
export const NO_ONE: Setting[] = [
  ["user.name", "Postern sandbox"],
  ["user.email", "sandbox@postern.invalid"],
];

/** What Postern itself acts on. */
const FOR_POSTERN = /^(core\.(hookspath|excludesfile|attributesfile|splitindex)|index\.sparse|lfs\.storage)$/;

const IS_A_LIST = /^(remote\..+\.(url|pushurl|fetch|push)|url\..+|branch\..+\.merge|submodule\.active)$/;

/** Over SSH a user's name is no secret, and is needed. Over HTTP it is often a token, and so is a query. */
export const withoutCredentials = (text: string): string =>
  text
    .replace(/\b(ssh:\/\/[^/:@\s]*):[^/\s]*@/gi, "$1@")
    .replace(/\b(?!ssh:)([a-z][a-z\d]*:\/\/)[^/\s]*@/gi, "$1")
    .replace(/(:\/\/[^?\s]*)\?\S*/g, "$1");

export const isShared = (name: string): boolean =>
  SHARED.some((pattern) => pattern.test(name)) && withoutCredentials(name) === name;

/** The part of the user's config that Postern keeps. It becomes one file, where `git config` wants each setting once. */
export function usefulSettings(settings: Setting[]): Setting[] {
  const last = new Map(settings.map(([name], index) => [name, index]));
  return settings
    .filter(
      ([name], index) =>
        (isShared(name) || FOR_POSTERN.test(name)) && (IS_A_LIST.test(name) || last.get(name) === index),
    )
    .map(([name, value]) => [name, withoutCredentials(value)]);
}

/** Lays what the user has changed since `before` over a sandbox's config, and leaves the sandbox's other settings. */
export function mergeConfig(before: Setting[], now: Setting[], inside: Setting[]): Setting[] {
  const valuesIn = (settings: Setting[]) => {
    const values = new Map<string, string>();
    for (const [name, value] of settings) values.set(name, `${values.get(name) ?? ""}${value}\0`);
    return values;
  };
  const [old, current] = [valuesIn(before), valuesIn(now)];
  const changed = ([name]: Setting) => old.get(name) !== current.get(name);
  return [...inside.filter((setting) => !changed(setting)), ...now.filter(changed)];
}
