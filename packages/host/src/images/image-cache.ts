export { ImageCache } from "./images.ts";
