import type { Observer } from "../observer.ts";

/** One way to show requests on an outlet. */
export interface View extends Observer {
  /** The outlet has room again. */
  resume(): void;
  /** The screen is about to be used by someone else. */
  interrupt(): void;
  /** No more requests will come: nothing waits for its turn any longer. */
  hurry(): void;
  /** Whether all has gone to the outlet. */
  readonly idle: boolean;
  /** Frees what is left. */
  discard(): void;
}
