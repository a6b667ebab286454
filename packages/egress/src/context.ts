import type { IncomingMessage, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import type { Asker, ProxyEvent, Subject } from "./log/events.ts";
import type { Denial } from "./policy/denial.ts";
import type { Policy } from "./policy/policy.ts";
import type { Target } from "./policy/target.ts";
import type { Authorities } from "./secrets/authorities.ts";
import type { Limits } from "./settings/settings.ts";
import type { Course, Dialer } from "./upstream/dialer.ts";
import type { Budget } from "./usage/budget.ts";

/** What the handlers of one proxy share, and what is known of one connection. */
export interface Context {
  /** The sandbox at its other end. */
  asker: Asker;
  /** The tunnel that it has become. */
  tunnel?: HttpTunnel;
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

/** One request from the sandbox, and the means to answer it. */
export interface Exchange extends Context {
  request: IncomingMessage;
  response: ServerResponse;
  websocket: boolean;
  /** Aborts when the response is over, whole or not. */
  signal: AbortSignal;
  /** What the log is to say of it. Handlers fill it in as they learn more, so that whatever they throw can be logged. */
  subject: Subject;
}
