export { endSession } from "./session.ts";
