import type { Socket } from "node:net";
import type { Asker, ProxyEvent, Subject } from "../log/events.ts";
import type { Denial } from "../policy/denial.ts";
import type { Policy } from "../policy/policy.ts";
import type { Target } from "../policy/target.ts";
import type { Authorities } from "../secrets/authorities.ts";
import type { Limits } from "../settings/settings.ts";
import type { Budget } from "../usage/budget.ts";
import type { Course, Dialer } from "./dialer.ts";

/** What the handlers of one proxy share. */
export interface Context {
  /** The sandbox at the other end of this connection. */
  asker: Asker;
  policy: Policy;
  budget: Budget;
  authorities: Authorities;
  dialer: Dialer;
  limits: Limits;
  /** Logs a decision: a denial, or else that the subject was allowed. */
  record(subject: Subject, denial?: Denial): void;
  notice(message: string): void;
  report(event: ProxyEvent): void;
}

/** A tunnel that carries HTTP which the proxy reads. Each request in it must be for `target`. */
export interface HttpTunnel {
  target: Target;
  /** Absent for a tunnel to the proxy's own routes. */
  course?: Course;
  /** What is inside its TLS, where the proxy has opened that. */
  opened?: Socket;
  /** The connection that CONNECT made, until a request uses it. */
  spare?: Socket;
}
