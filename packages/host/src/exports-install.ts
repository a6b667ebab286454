export { type AgentName, agentNamed, imageOfAgent, isBuiltInAgent } from "./images/agent-packages.ts";
export { type ImageChoice, provideOwnImage } from "./images/own-images.ts";
export { surveyEngine } from "./images/survey.ts";
export { jsonLine } from "./journal/entry.ts";
export { sessionFolder } from "./journal/layout.ts";
export type { Observer } from "./journal/observer.ts";
