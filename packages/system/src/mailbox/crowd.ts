const SAMPLE_EVENTS = 400;
const SAMPLE_WITHIN_MS = 2000;
/** A launcher that is alone has a use for about one event in eight. */
const LEAST_USEFUL = SAMPLE_EVENTS / 40;

/** Each event wakes every launcher in a folder. This tells when one is woken often, and nearly always for others. */
export class Crowd {
  #since = 0;
  #events = 0;
  #useful = 0;

  /** Counts an event, and returns whether polling would be cheaper. */
  count(useful: boolean, now: number): boolean {
    if (this.#events === SAMPLE_EVENTS || now - this.#since > SAMPLE_WITHIN_MS) {
      [this.#since, this.#events, this.#useful] = [now, 0, 0];
    }
    if (useful) this.#useful++;
    return ++this.#events === SAMPLE_EVENTS && this.#useful < LEAST_USEFUL;
  }
}
