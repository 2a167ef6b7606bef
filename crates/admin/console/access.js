// Asks for the admin token, if the orchestrator wants one.

import { hasAccess, storeToken } from "./api.js";
import { find } from "./dom.js";

/** Ends once the orchestrator lets this tab in. */
export async function signIn() {
  if (await hasAccess()) return;
  const dialog = find("sign-in", HTMLDialogElement);
  const input = find("token", HTMLInputElement);
  // There is nothing behind it to go back to.
  dialog.onclose = () => dialog.showModal();
  dialog.showModal();
  try {
    for (;;) {
      await new Promise((resolve) => {
        dialog.onsubmit = (event) => resolve(event.preventDefault());
      });
      const token = input.value.trim();
      input.value = "";
      // Anything else cannot go in a header, and is in no token.
      storeToken(/^[!-~]+$/.test(token) ? token : "");
      const isRight = await hasAccess();
      find("wrong-token", HTMLElement).textContent = isRight ? "" : "That is not the token.";
      if (isRight) return;
    }
  } finally {
    dialog.onclose = null;
    dialog.close();
  }
}
