export { joinSession } from "./session.ts";
