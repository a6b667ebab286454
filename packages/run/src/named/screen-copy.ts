export { type Picture, Screen as ScreenCopy } from "@postern/client";
