export { agentHint } from "@postern/run";
