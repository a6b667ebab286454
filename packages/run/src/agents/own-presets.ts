export { presetOf } from "./presets.ts";
