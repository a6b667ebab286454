import { EventEmitter } from "node:events";
import type { Socket } from "node:net";
import { clip, codeOf, debugFailure } from "@postern/protocol";
import { RouteUpstream } from "./calls/routes.ts";
import { serveRequest } from "./calls/serve-request.ts";
import { GitRouter } from "./git/git-router.ts";
import type { LogEntry, ProxyEvent, Question, RulesChanged, Subject } from "./log/events.ts";
import { Traffic, type TrafficReport } from "./log/traffic.ts";
import { Denial } from "./policy/denial.ts";
import { Policy } from "./policy/policy.ts";
import { isNarrow } from "./policy/rules.ts";
import { Authorities } from "./secrets/authorities.ts";
import { type Credential, keysOf } from "./secrets/credential.ts";
import { Redactor } from "./secrets/redactor.ts";
import { createHttpServer } from "./server.ts";
import { expandRules } from "./settings/rule-sets.ts";
import type { Settings } from "./settings/settings.ts";
import { isEmpty, writeOffer } from "./socket.ts";
import { Dialer } from "./upstream/dialer.ts";
import { Lookups, type Resolver, systemResolver } from "./upstream/lookups.ts";
import { Budget } from "./usage/budget.ts";

export interface ProxyOptions {
  /** The way to the user, for what is no entry of the log. */
  notice(message: string): void;
  /** The `passHash` of the watcher's `host.json`, as it is now. */
  passHash?(): string | undefined;
  /** Default: the system's. */
  resolver?: Resolver;
}

export interface RulesChange {
  /** Rules and sets, as a user writes them. */
  rules: string[];
  remove?: boolean | undefined;
}

/** What has happened so far, and the rules of every sandbox. */
export type NetReport = TrafficReport & { allow: string[] };

/**
 * The proxy, as its owner has it. The owner hands it the sandboxes' connections, on which nothing can change it. `entry`
 * gives all that the log is to hold: dated, bounded, and free of keys.
 */
export class EgressProxy extends EventEmitter<{ entry: [LogEntry] }> {
  readonly #settings: Settings;
  /** Those of routes and of git. */
  readonly #credentials: Credential[];
  readonly #authorities = new Authorities();
  readonly #traffic = new Traffic();
  readonly #policy: Policy;
  readonly #notice: ProxyOptions["notice"];
  readonly #lookups: Lookups;
  readonly #dialer: Dialer;
  readonly #budget: Budget;
  readonly #server: ReturnType<typeof createHttpServer>;
  #offering: { folder: string; later: boolean } | undefined;
  #closed = false;

  constructor(settings: Settings, { notice, passHash, resolver = systemResolver }: ProxyOptions) {
    super();
    // Each `postern net --follow` is a listener.
    this.setMaxListeners(0);
    const report = (event: ProxyEvent) => this.#report(event);
    this.#settings = settings;
    this.#policy = new Policy(settings, report);
    this.#cover();
    this.#notice = notice;
    this.#lookups = new Lookups(resolver, settings.limits.connections);
    this.#dialer = new Dialer(settings, this.#policy, this.#lookups);
    this.#budget = new Budget(settings.budget, notice);
    const routes = new Map(settings.routes.map((route) => [route.name, new RouteUpstream(this.#dialer, route)]));
    const git = new GitRouter(this.#dialer, settings.git);
    this.#credentials = [...routes.values(), ...git.upstreams].flatMap(({ credentials }) => credentials);
    const context = {
      asker: {},
      policy: this.#policy,
      budget: this.#budget,
      authorities: this.#authorities,
      dialer: this.#dialer,
      limits: settings.limits,
      notice,
      report,
      record: (subject: Subject, denial?: Denial) => this.#record(subject, denial),
    };
    this.#server = createHttpServer(
      context,
      (exchange) => serveRequest(exchange, routes, git),
      () => passHash?.(),
    );
  }

  get report(): NetReport {
    return { ...this.#traffic.report(), allow: this.#policy.shared };
  }

  get calls(): Budget["calls"] {
    return this.#budget.calls;
  }

  /** Those that wait for an answer. */
  get questions(): Question[] {
    return this.#policy.questions.open;
  }

  /**
   * Keeps an offer for the sandboxes in the socket's folder, until the proxy closes. An empty one is made only if rules
   * may be added `later`: a program learns where its authorities are when it starts.
   */
  async offerIn(folder: string, later: boolean): Promise<void> {
    this.#offering = { folder, later };
    await this.#offer();
  }

  /** Serves a connection, which must be half-open and not yet read. */
  accept(socket: Socket): void {
    if (this.#closed) socket.destroy();
    else this.#server.accept(socket);
  }

  failedToAccept(error: unknown): void {
    const message = `a connection could not be accepted (${codeOf(error)}): raise the limit on open files`;
    this.#record({ kind: "connection" }, new Denial("too_many_connections", message));
  }

  /** Resolves once the change is in force, and the connections that needed a removed rule are closed. */
  async change({ rules: texts, remove }: RulesChange): Promise<RulesChanged> {
    const rules = await expandRules(texts, this.#settings.sets, process.env);
    const before = this.#policy.shared;
    const removed = remove ? this.#policy.remove(rules) : [];
    if (remove) this.#dialer.closeRefused();
    else this.#policy.add(rules);
    const opened = this.#cover();
    const allow = this.#policy.shared;
    const change = { event: "rules", added: allow.filter((rule) => !before.includes(rule)), removed, allow } as const;
    this.#report(change);
    await this.#offer();
    return opened.length > 0 ? { ...change, opened } : change;
  }

  /** Until `signal` aborts, a connection to a new host is held for an answer: `change` or `decline`. */
  askUntil(signal: AbortSignal): void {
    this.#policy.questions.askUntil(signal);
  }

  decline(rule: string): void {
    this.#policy.questions.decline(rule);
  }

  /** Ends every connection. Resolves once the calls that this cut short have been counted. */
  async close(): Promise<void> {
    this.#closed = true;
    const ended = Promise.all([this.#server.close(), this.#offer().catch(debugFailure("withdraw the offer"))]);
    this.#dialer.close();
    this.#policy.questions.closeAll();
    await ended;
    // No process can exit while the system still looks a name up for it.
    const [name] = this.#lookups.overdue;
    if (name) this.#notice(`waiting for this machine's DNS to give up on ${name}`);
  }

  async #offer(): Promise<void> {
    if (!this.#offering) return;
    const certificates = [...this.#settings.ca, ...(await this.#authorities.certificates())];
    const offer = { certificates, variables: this.#policy.variables };
    const { folder, later } = this.#offering;
    writeOffer(folder, this.#closed || (isEmpty(offer) && !later) ? undefined : offer);
  }

  /** Gives the names that needed a new authority. */
  #cover(): string[] {
    return this.#authorities.cover(this.#policy.all.filter((rule) => isNarrow(rule) || rule.credential));
  }

  #report(event: ProxyEvent): void {
    this.#emit(Object.assign({ event: event.event, time: new Date().toISOString() }, event));
  }

  #record(subject: Subject, denial?: Denial): void {
    // What closing cuts short has not failed.
    if (this.#closed) return;
    const ofRules = new Set(this.#policy.all.flatMap(({ credential }) => credential ?? []));
    const redactor = new Redactor(keysOf([...this.#credentials, ...ofRules]));
    const clean = (text: string | undefined, most: number) => text && clip(redactor.text(text), most);
    this.#emit({
      event: denial?.event ?? "allowed",
      time: new Date().toISOString(),
      ...subject,
      path: clean(subject.path, 200),
      reason: denial?.code,
      message: clean(denial?.message, 600),
      allow: denial?.allow?.replace(/\/.*/, (path) => redactor.text(path)),
      addHost: denial?.addHost,
      background: denial?.background || undefined,
    });
  }

  #emit(entry: LogEntry): void {
    this.#traffic.add(entry);
    this.emit("entry", entry);
  }
}
