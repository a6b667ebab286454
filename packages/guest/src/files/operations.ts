import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import {
  type Channel,
  debugFailure,
  type Ending,
  FIXED_ROOTS,
  type FileRequest,
  type Hello,
  PosternError,
} from "@postern/protocol";
import { packFolder, unpackInto } from "@postern/system";
import { read } from "./contents.ts";
import { Conversation } from "./conversation.ts";
import { copyOrRename } from "./copying.ts";
import { exists, list, openUp, remove, stat } from "./entries.ts";
import { fileFailure } from "./failures.ts";
import { Roots } from "./roots.ts";
import { Searches } from "./searches.ts";
import { watchTree } from "./watch.ts";
import { Writer } from "./writer.ts";

/** What each `action` does. */
export class Operations {
  readonly #hello: Hello;
  readonly #writer = new Writer();
  readonly #searches = new Searches();
  readonly #temporary: string[] = [];

  constructor(hello: Hello) {
    this.#hello = hello;
  }

  async serve(channel: Channel, request: FileRequest): Promise<void> {
    const conversation = new Conversation(channel);
    try {
      const answer = await this.#perform(request, conversation);
      if (answer) channel.write(Buffer.from(`${JSON.stringify(answer)}\n`));
      channel.close({ exit: 0 } satisfies Ending);
    } catch (error) {
      const { code, message } = fileFailure(error, request.path);
      channel.close({ error: code, message } satisfies Ending);
    }
  }

  end(): void {
    // A container's /tmp goes with it.
    const folders = this.#hello.contained ? [] : this.#temporary;
    for (const place of [...this.#writer.drafts, ...folders]) {
      try {
        openUp(place);
        rmSync(place, { recursive: true, force: true, maxRetries: 2, retryDelay: 10 });
      } catch (error) {
        debugFailure("removing a temporary file")(error);
      }
    }
  }

  /** Resolves with the answer, for an action that has one in JSON. */
  async #perform(request: FileRequest, conversation: Conversation): Promise<unknown> {
    const roots = this.#rootsFor(request);
    const { stopped } = conversation;
    const { path } = request;
    switch (request.action) {
      case "read":
        return read(roots.follow(path), request, conversation);
      case "write": {
        const content = request.base64 === undefined ? conversation.input() : [Buffer.from(request.base64, "base64")];
        return this.#writer.write(roots.file(path), content, request.mode);
      }
      case "writeMany":
        return this.#writer.writeMany(request, conversation.input(), roots);
      case "append":
        return this.#writer.append(roots.file(path), conversation.input());
      case "edit":
        return this.#writer.edit(roots.follow(path), request, stopped);
      case "stat":
        return stat(roots.follow(path), roots.linkTarget(path));
      case "exists":
        return { exists: await exists(roots.follow(path)) };
      case "list":
        return { entries: await list(roots.follow(path), stopped) };
      case "makeDir":
        return void (await mkdir(roots.follow(path), { recursive: true }));
      case "remove":
        return remove(roots.entry(path), stopped);
      case "copy":
      case "rename":
        return copyOrRename(request, roots, this.#writer, stopped);
      case "tempDir":
        return { path: this.#makeTemporary(path) };
      case "pack":
        for await (const piece of packFolder(roots.follow(path))) await conversation.send(piece);
        return undefined;
      case "unpack":
        return unpackInto(roots.follow(path), conversation.input());
      case "find":
      case "grep":
        return this.#searches.run({ request, tree: roots.tree(request) }, stopped);
      case "watch":
        return watchTree(roots.tree(request), conversation);
    }
  }

  #rootsFor({ roots = [] }: FileRequest): Roots {
    const { mounts = [], fixedRoots } = this.#hello;
    if (fixedRoots && roots.length > 0) throw new PosternError("unsupported", FIXED_ROOTS);
    return new Roots(this.#hello, [...this.#temporary, ...mounts, ...roots]);
  }

  #makeTemporary(prefix: string): string {
    const folder = mkdtempSync(join(realpathSync(this.#hello.contained ? "/tmp" : tmpdir()), `${prefix}-`));
    this.#temporary.push(folder);
    return folder;
  }
}
