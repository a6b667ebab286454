/** Superseded by the plan. */
export interface RunOptions {
  name?: string;
  profile?: string;
  allow?: string[];
  route?: string[];
  agent?: string;
  prompt?: string;
  provider?: string;
  budget?: string;
  gitAuth?: boolean;
  gitForce?: boolean;
  upstreamProxy?: string;
  ca?: string[];
  importSettings?: boolean;
  snapshot?: boolean;
  egressLog?: string;
}
