// The page's callbacks. Whatever one throws is reported, so that a page's bug never leaves the client half way.

/**
 * @typedef {"spawn" | "hide" | "show" | "despawn" | "change" | "event" | "skipped" | "rollback" | "input" | "status"
 *   | "queue" | "press"} CallbackType
 */

export class Callbacks {
  /**
   * By type, and then by the name of a kind, a component or an event. A list is replaced, never changed, so a callback
   * may add and remove callbacks.
   * @type {Map<CallbackType, Map<string, { callback: Function }[]>>}
   */
  #lists = new Map();
  #report;

  /** @param {(error: unknown) => void} report */
  constructor(report) {
    this.#report = report;
  }

  /**
   * Returns a function that removes it.
   * @param {CallbackType} type
   * @param {string} name
   * @param {Function} callback
   */
  add(type, name, callback) {
    if (typeof callback !== "function") throw new TypeError("a callback must be a function");
    const named = this.#lists.get(type) ?? new Map();
    const added = { callback };
    this.#lists.set(type, named.set(name, [...(named.get(name) ?? []), added]));
    return () => {
      const rest = this.#list(type, name).filter((other) => other !== added);
      if (rest.length > 0) named.set(name, rest);
      else named.delete(name);
    };
  }

  /**
   * @param {CallbackType} type
   * @param {string} name
   */
  #list(type, name) {
    return this.#lists.get(type)?.get(name) ?? [];
  }

  /**
   * The names that have callbacks.
   * @param {CallbackType} type
   */
  names(type) {
    return [...(this.#lists.get(type)?.keys() ?? [])];
  }

  /**
   * @param {CallbackType} type
   * @param {string} name
   * @param {unknown[]} values
   */
  call(type, name, ...values) {
    for (const { callback } of this.#list(type, name)) {
      try {
        callback(...values);
      } catch (error) {
        this.#report(error);
      }
    }
  }
}
