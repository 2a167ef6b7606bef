// The page's callbacks. Whatever one throws is reported, so that a page's bug never leaves the client half way.

/**
 * @typedef {"spawn" | "hide" | "show" | "despawn" | "change" | "event" | "skipped" | "rollback" | "input" | "status"
 *   | "press"} Occasion
 */

export class Callbacks {
  /**
   * By occasion, and by the name of a kind, a component or an event. A list is replaced, never changed, so a callback
   * may add and remove callbacks.
   * @type {Map<Occasion, Map<string, { callback: Function }[]>>}
   */
  #lists = new Map();
  #report;

  /** @param {(error: unknown) => void} report */
  constructor(report) {
    this.#report = report;
  }

  /**
   * Returns a function that removes it.
   * @param {Occasion} occasion
   * @param {string} name
   * @param {Function} callback
   */
  add(occasion, name, callback) {
    if (typeof callback !== "function") throw new TypeError("a callback must be a function");
    const [named, added] = [this.#lists.get(occasion) ?? new Map(), { callback }];
    this.#lists.set(occasion, named.set(name, [...(named.get(name) ?? []), added]));
    return () => {
      const rest = this.#list(occasion, name).filter((other) => other !== added);
      if (rest.length > 0) named.set(name, rest);
      else named.delete(name);
    };
  }

  /**
   * @param {Occasion} occasion
   * @param {string} name
   */
  #list(occasion, name) {
    return this.#lists.get(occasion)?.get(name) ?? [];
  }

  /**
   * The names that have callbacks.
   * @param {Occasion} occasion
   */
  names(occasion) {
    return [...(this.#lists.get(occasion)?.keys() ?? [])];
  }

  /**
   * @param {Occasion} occasion
   * @param {string} name
   * @param {unknown[]} values
   */
  call(occasion, name, ...values) {
    for (const { callback } of this.#list(occasion, name)) {
      try {
        callback(...values);
      } catch (error) {
        this.#report(error);
      }
    }
  }
}
