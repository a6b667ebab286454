import type { Settings } from "@postern/settings";
import type { CreateRunner } from "./runner.ts";

// Each runner's client library is loaded only when that runner is chosen.
const LOADERS: Record<Settings["runner"], () => Promise<{ createRunner: CreateRunner }>> = {
  docker: () => import("./docker/docker-runner.ts"),
  kubernetes: () => import("./kubernetes/kubernetes-runner.ts"),
  local: () => import("./local-runner.ts"),
};

export const loadRunner = async (name: Settings["runner"]): Promise<CreateRunner> =>
  (await LOADERS[name]()).createRunner;
