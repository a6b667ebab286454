import { join } from "node:path";
import { digest } from "../git/trusted-files.ts";

/** Where in a checkout's folder a branch has its own version of a home's folder, which is given from the record root. */
export const conversationsIn = (folder: string): string => join("conversations", digest(folder));
